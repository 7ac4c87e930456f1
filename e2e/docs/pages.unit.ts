import assert from "node:assert/strict";
import { codeToRun, pageNames, parseBlocks, readBlocks, runs } from "./pages.ts";

const fenced = (info: string, code = "one\ntwo\n") => `\`\`\`${info}\n${code}\`\`\`\n`;

describe("the reader of the docs' examples", () => {
  it("finds each block with its heading and marks, also in a list", () => {
    const listed = fenced('sh omit="^one" skip="slow"').replace(/^(?=.)/gm, "  ");
    const blocks = parseBlocks(
      `# A\n${fenced("sh", "# a comment\n")}## B\n- item\n${listed}${fenced('ts skip="no"')}`,
      "",
    );
    assert.deepEqual(
      blocks.map((block) => [block.line, block.heading, runs(block) && codeToRun(block)]),
      [
        [2, "A", "# a comment\n"],
        [7, "B", "two\n"],
        [11, "B", false],
      ],
    );
  });

  it("refuses a block that would otherwise go untested", () => {
    for (const info of ["bash", "sh skip", 'sh skip=""', 'sh skpi="x"', 'sh omit="x"']) {
      assert.throws(() => parseBlocks(fenced(info), "page.md"), /^Error: page\.md:1: /, info);
    }
  });

  it("can read every page", () => {
    assert.ok(pageNames().flatMap(readBlocks).some(runs));
  });
});
