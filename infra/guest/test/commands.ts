import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { read, signal, soon } from "./start-guest.ts";

const killed = { code: 137, signal: "SIGKILL", timedOut: false };
const escapingTree = (marker) => `setsid sleep ${marker} & (sudo setsid sleep ${marker} &); sleep ${marker}`;

export function describeCommands(the) {
  const count = async (line) => Number(await the.guest.sh(`pgrep -cxf '${line}' || true`));

  it("gives both streams as bytes, and the exit status", async () => {
    const { stdout, stderr, exit } = await the.guest.run(
      String.raw`printf '\377\0'; echo no >/dev/stderr; cat; exit 3`,
    );
    assert.deepEqual([[...stdout], String(stderr), exit], [[255, 0], "no\n", { code: 3, signal: "", timedOut: false }]);
  });

  it("runs as user, at home, with the usual environment and no stray descriptor", async () => {
    const shown = await the.guest.sh(
      "echo $(id -un) $PWD $HOME $USER $LANG $(umask) $(readlink /proc/$$/fd/0); ls /proc/$$/fd",
    );
    assert.equal(shown, "user /home/user /home/user user C.UTF-8 0022 /dev/null\n0\n1\n2");
  });

  it("takes a user, a folder and variables, and reads groups afresh", async () => {
    const options = { user: "root", cwd: "/etc", env: { A: "é =\n.", HOME: "/x" } };
    assert.equal(
      await the.guest.sh('usermod -aG adm user; echo $(id -u) $PWD $HOME "$A"', options),
      "0 /etc /x é =\n.",
    );
    assert.equal(await the.guest.sh("id -Gn"), "user adm");
  });

  it("refuses what it cannot start, with a code", async () => {
    await the.guest.sh("echo 'no program' > plain; cp plain script; chmod +x script");
    for (const [options, code] of [
      [{ argv: ["pyhton"] }, "program_not_found"],
      [{ argv: ["./script"] }, "program_not_found"],
      [{ argv: ["./plain"] }, "invalid_argument"],
      [{ argv: [] }, "invalid_argument"],
      [{ argv: ["echo", "\0"] }, "invalid_argument"],
      [{ argv: ["echo", "x".repeat(200_000)] }, "limit_exceeded"],
      [{ cwd: "/nowhere" }, "invalid_argument"],
      [{ cwd: "/root" }, "invalid_argument"],
      [{ user: "nobody-here" }, "invalid_argument"],
      [{ env: { "A=B": "" } }, "invalid_argument"],
    ]) {
      await assert.rejects(the.guest.run("true", options), { code }, JSON.stringify(options).slice(0, 80));
    }
    await assert.rejects(the.guest.client.waitProcess("absent", signal), { code: "process_not_found" });
  });

  it("attaches on a repeated start, and starts nothing", async () => {
    const start = () => the.guest.run("echo x >> once; cat once", { id: "once" });
    const results = [...(await Promise.all([start(), start()])), await start()];
    for (const result of results) assert.deepEqual([result.pid, String(result.stdout)], [results[0].pid, "x\n"]);
  });

  it("says that a start attached unless it repeats the call, and refuses a known id for another command", async () => {
    async function attached(callId) {
      for await (const { kind } of the.guest.start("true", { id: "known", callId, detached: true })) {
        return kind.value.attached;
      }
    }
    assert.deepEqual([await attached("a"), await attached("a"), await attached("b")], [false, false, true]);
    for (const other of [{ argv: ["false"] }, { user: "root" }, { cwd: "/tmp" }, { stdin: true }]) {
      await assert.rejects(the.guest.run("true", { id: "known", ...other }), { code: "idempotency_conflict" });
    }
  });

  it("gives what a filter writes after the command's end, every time", async () => {
    const bash = (line) => the.guest.sh("", { argv: ["bash", "-c", line] });
    for (let i = 0; i < 10; i++) assert.equal(await bash("exec > >(tee run.log) 2>&1; echo one; echo two"), "one\ntwo");
    const slow = "python3 -c 'import sys; text = sys.stdin.read(); sum(range(3_000_000)); print(text)'";
    assert.equal(await bash(`exec > >(${slow} | cat); echo late`), "late");
  });

  it("waits neither for a child that sleeps nor for one that stays busy", async () => {
    for (const child of ["sleep 600", "yes", "(while :; do :; done)"]) {
      const id = child.replace(/\W/g, "");
      const { stderr, exit } = await the.guest.run(`${child} & echo started >&2`, { id });
      assert.deepEqual([String(stderr), exit.code], ["started\n", 0]);
      await the.guest.client.signalProcess({ id }, signal);
    }
  });

  it("passes input through, once for each offset", async () => {
    const { client, run } = the.guest;
    const data = randomBytes(5 * 2 ** 20);
    await run("cat", { id: "cat", stdin: true, detached: true });
    await client.writeInput({ id: "cat", data: data.subarray(0, 1000), offset: 0n }, signal);
    await client.writeInput({ id: "cat", data, offset: 0n, close: true }, signal);
    assert.ok((await read(client.attachProcess({ id: "cat" }, signal))).stdout.equals(data));
  });

  it("lists a process, and signals its group", async () => {
    const { client, run } = the.guest;
    const { pid } = await run("sleep 700 | sleep 700", { id: "group", detached: true });
    await soon(async () => (await count("sleep 700")) === 2);
    const listed = async () => (await client.listProcesses(signal)).find(({ id }) => id === "group");
    const { argv, user, exit, ...rest } = await listed();
    assert.deepEqual([rest.pid, argv, user, exit], [pid, ["sh", "-c", "sleep 700 | sleep 700"], "user", undefined]);
    await assert.rejects(client.signalProcess({ id: "group", signal: "SIGNOPE" }, signal), {
      code: "invalid_argument",
    });
    await client.signalProcess({ id: "group", signal: "SIGTERM" }, signal);
    assert.equal((await client.waitProcess("group", signal)).code, 143);
    assert.equal((await listed()).exit.signal, "SIGTERM");
    await soon(async () => (await count("sleep 700")) === 0);
  });

  it("ends the whole tree on SIGKILL, past setsid, a double fork and sudo", async () => {
    const result = the.guest.run(escapingTree(701), { id: "tree" });
    await soon(async () => (await count("sleep 701")) === 3);
    await the.guest.client.signalProcess({ id: "tree" }, signal);
    assert.deepEqual((await result).exit, killed);
    assert.equal(await count("sleep 701"), 0);
  });

  it("ends the whole tree at the timeout", async () => {
    assert.deepEqual((await the.guest.run(escapingTree(702), { timeoutMs: 1500 })).exit, { ...killed, timedOut: true });
    assert.equal(await count("sleep 702"), 0);
  });

  it("ends a command whose child holds its pipes, and lets the child live and write", async () => {
    const child = "(until [ -e go ]; do sleep 0.2; done; head -c 3000000 /dev/zero && exec sleep 703) &";
    assert.equal((await the.guest.sh(`${child} seq 100000`, { id: "parent" })).split("\n").length, 100_000);
    await the.guest.sh("touch go");
    await soon(async () => (await count("sleep 703")) === 1);
    await the.guest.client.signalProcess({ id: "parent" }, signal);
    assert.equal(await count("sleep 703"), 0);
  });

  it("runs many commands at once, and leaves no zombie, cgroup or pipe", async () => {
    const numbers = Array.from({ length: 30 }, (_, i) => String(i));
    assert.deepEqual(await Promise.all(numbers.map((i) => the.guest.sh(`(true &); echo ${i}`))), numbers);
    const left = "ps -eo stat | grep -c Z; ls -l /proc/1/fd | grep -c pipe:; ls -d /sys/fs/cgroup/paddock/*/ | wc -l";
    await soon(async () => {
      const [zombies, pipes, cgroups] = (await the.guest.sh(left, { user: "root" })).split("\n").map(Number);
      // This command has two pipes and a cgroup, and some versions of Go keep a pipe of their own.
      assert.ok(zombies === 0 && pipes <= 4 && cgroups === 1, `${zombies} ${pipes} ${cgroups}`);
    });
  });
}
