import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { readChildren } from "../src/home/children-file.ts";
import { readTail } from "../src/home/files.ts";
import { createLogFile } from "../src/supervise/log-file.ts";

describe("the home's logs", () => {
  let dir: string;
  beforeEach(() => {
    dir = mkdtempSync(join(tmpdir(), "paddock-logs-"));
  });
  afterEach(() => rmSync(dir, { recursive: true }));

  it("keep two bounded files of whole lines, the newest last", () => {
    const log = createLogFile(join(dir, "a.log"), 100);
    for (let line = 1000; line < 2003; line++) for (const part of [`${line}`, "\n"]) log(Buffer.from(part));
    assert.deepEqual(readdirSync(dir), ["a.log", "a.log.1"]);
    assert.match(readFileSync(join(dir, "a.log.1"), "utf8"), /^1980\n(\d{4}\n){19}$/);
    assert.equal(readFileSync(join(dir, "a.log"), "utf8"), "2000\n2001\n2002\n");
  });

  it("are read only from regular files", () => {
    writeFileSync(join(dir, "decoy"), "private");
    symlinkSync(join(dir, "decoy"), join(dir, "link.log"));
    execFileSync("mkfifo", [join(dir, "pipe.log")]);
    assert.equal(readTail(join(dir, "decoy"), 4).bytes.toString(), "vate");
    assert.equal(readTail(join(dir, "link.log"), 100), undefined);
    assert.equal(readTail(join(dir, "pipe.log"), 100), undefined);
  });

  it("give no service whose name is a path", () => {
    const children = ["api", "../../decoy"].map((name) => ({ name, deaths: 0 }));
    writeFileSync(join(dir, "children.json"), JSON.stringify({ children }));
    assert.deepEqual(readChildren(dir), [children[0]]);
  });
});
