import assert from "node:assert/strict";
import { GIT_PASSWORD } from "#testbed/internet";
import { failure, patient } from "./clients.ts";

export function gitCases(sdk) {
  it("does everything that the git object offers, over HTTPS", async () => {
    // A guest trusts the fixtures' certificates only through the gateway, which opens TLS for the names that it allows.
    const { git, files } = await sdk.Sandbox.create({ ...patient, network: { allowOut: ["git.test"] } });
    const [url, repo] = ["https://git.test/private.git", "/home/user/repo"];
    const login = { username: "me", password: GIT_PASSWORD };
    await assert.rejects(git.clone(url, { path: repo }), failure(sdk.GitAuthError));
    await git.clone(url, { path: repo, ...login });
    await git.configureUser("Ada", "ada@git.test");
    await git.setConfig("pull.rebase", "false");
    assert.equal(await git.getConfig("user.name"), "Ada");

    await git.createBranch(repo, "topic");
    await files.write(`${repo}/README`, "changed\n");
    await git.add(repo);
    assert.equal((await git.status(repo)).stagedCount, 1);
    await git.reset(repo, { mode: "mixed" });
    await git.restore(repo, { paths: ["README"] });
    assert.equal(await files.read(`${repo}/README`), "hello from git\n");
    await git.commit(repo, "From the sandbox", { allowEmpty: true });
    await git.dangerouslyAuthenticate({ ...login, host: "git.test" });
    await git.push(repo, { remote: "origin", branch: "topic" });
    await git.checkoutBranch(repo, "main");
    await git.deleteBranch(repo, "topic", { force: true });
    assert.deepEqual(await git.branches(repo), { branches: ["main"], currentBranch: "main" });

    const copy = "/home/user/copy";
    await git.init(copy, { initialBranch: "main" });
    await git.remoteAdd(copy, "origin", url);
    assert.equal(await git.remoteGet(copy, "origin"), url);
    await git.pull(copy, { remote: "origin", branch: "topic" });
    assert.equal(await files.read(`${copy}/README`), "hello from git\n");
  });
}
