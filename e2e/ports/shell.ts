import assert from "node:assert/strict";
import type { Shared } from "./guest.ts";
import { openTmux, type Tmux } from "./tmux.ts";

const GUEST_PROMPT = /user@\S+\$$/;

export function inATerminal(shared: Shared): void {
  let tmux: Tmux;
  before(async () => {
    tmux = await openTmux(shared.paddock);
  });
  after(() => tmux?.close());

  it("opens a login shell with the window's size, and follows it", async () => {
    await tmux.enter(`modes=$(stty -g); paddock shell ${shared.sandbox.id}`);
    await tmux.sees(GUEST_PROMPT);
    await tmux.enter("shopt -q login_shell && stty size");
    await tmux.sees(/^40 90$/m);
    await tmux.run("resize-window", "-x", "120", "-y", "35");
    await tmux.enter('until [ "$(stty size)" = "35 120" ]; do sleep 0.1; done; echo grown');
    await tmux.sees(/^grown$/m);
  });

  it("passes Ctrl-C, Ctrl-Z, Tab, UTF-8 and a bare line feed", async () => {
    await tmux.enter("sh -c 'echo one; exec sleep 600'");
    await tmux.sees(/^one$/m);
    await tmux.press("C-c");
    await tmux.sees(GUEST_PROMPT);
    await tmux.enter('sh -c "echo was-$?; exec sleep 600"');
    await tmux.sees(/^was-130$/m);
    await tmux.press("C-z");
    await tmux.sees(/Stopped/);
    await tmux.enter("kill -9 %1; wait; stty -opost; printf '\\r\\né日\\nstep\\r\\n'; stty opost; echo /etc/hostna\t");
    await tmux.sees(/^é日\n {3}step\n(.*\n)*\/etc\/hostname$/m);
  });

  it("leaves on ~. and comes back to the same shell after a pause", async () => {
    await tmux.enter("kept=$((6*7)); echo set-$kept");
    await tmux.sees(/^set-42$/m);
    await tmux.press("~", ".");
    const [, command] = await tmux.sees(/To come back: (paddock attach \S+ \S+)\nhost>$/);
    await shared.sandbox.pause();
    await tmux.enter(`clear; ${command}; echo "status $?"`);
    await tmux.sees(/set-42\n(.*\n)*user@\S+\$$/);
    await tmux.enter('echo "still $kept"');
    await tmux.sees(/^still 42$/m);
  });

  it("ends with the shell's status, and puts the terminal's modes back", async () => {
    await tmux.enter("exit 7");
    await tmux.sees(/^status 7\nhost>$/m);
    await tmux.enter('[ "$modes" = "$(stty -g)" ] && echo restored');
    await tmux.sees(/^restored$/m);
  });

  it("runs a script from a pipe with no terminal, and `exec --tty` with one", async () => {
    const { paddock, sandbox } = shared;
    const script = await paddock.cli(["shell", sandbox.id], { input: "tty; exit 4\n" });
    assert.deepEqual([script.stdout, script.code], ["not a tty\n", 4]);
    assert.match((await paddock.cli(["exec", sandbox.id, "--tty", "--", "tty"])).stdout, /^\/dev\/pts\/\d+\r\n$/);
  });

  it("colours an error, but not with NO_COLOR", async () => {
    await tmux.enter("clear; paddock --wrong; NO_COLOR=1 paddock --worse");
    const [screen] = await tmux.sees(/.*'--worse'/s, "-e");
    const [first, second] = screen.split("\n").filter((line) => line.includes("invalid_argument"));
    assert.ok(first.includes("\x1b[31m"));
    assert.match(second, /^paddock: invalid_argument: unknown/);
  });

  it("completes a command, an id and a flag in bash", async () => {
    await tmux.enter("source <(paddock completion bash); clear");
    await tmux.sees(/^host>$/);
    await tmux.run("send-keys", "-l", `paddock she\t${shared.sandbox.id.slice(0, 10)}\t--us\t`);
    await tmux.sees(new RegExp(`^host> paddock shell ${shared.sandbox.id} --user$`));
  });
}
