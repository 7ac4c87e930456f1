import assert from "node:assert/strict";
import fc from "fast-check";
import { PaddockError } from "#errors";
import { planDockerfile } from "../src/dockerfile/plan-dockerfile.ts";
import { expandWord } from "../src/dockerfile/words.ts";

const plan = (text: string, more = {}) =>
  planDockerfile({ text, name: "", contextUploadId: "upl-1", args: {}, target: "", ...more });
const stepOf = (text: string, more = {}) => plan(`FROM a\n${text}`, more)[0].steps[0];
const valuesOf = (step, variables = {}) =>
  Object.fromEntries(step.values.map(([name, text]) => [name, text?.(variables)]));

describe("reading a Dockerfile", () => {
  it("gives the same steps with CRLF and a byte-order mark", () => {
    const text = "FROM a\nRUN one \\\n  # a remark\n\n  two\nRUN <<END\nthree\nEND\n";
    const commands = (source: string) => plan(source)[0].steps.map(({ place, command }) => [place, command]);
    const expected = [
      ["Dockerfile:2", "one   two"],
      ["Dockerfile:6", "three\n"],
    ];
    assert.deepEqual(commands(text), expected);
    assert.deepEqual(commands(`\uFEFF${text.replaceAll("\n", "\r\n")}`), expected);
  });

  it("takes a list as a command with no shell, and anything else as a shell's line", () => {
    assert.deepEqual(stepOf('run ["echo", "$a b"]').command, ["echo", "$a b"]);
    for (const line of ["[ -f a ] && echo $((1 << 2))", "cat <<<word", "echo 'a <<b'", "cat << END\na\nEND"]) {
      assert.equal(stepOf(`RUN ${line}\nRUN next`).command, line);
    }
    assert.equal(stepOf("RUN cat <<-END >a\n\tb\n\tEND").command, "cat <<-END >a\nb\nEND");
  });

  it("follows the escape directive", () => {
    assert.equal(plan("# escape=`\nFROM a\nRUN a\\b `\nc")[0].steps[0].command, "a\\b c");
  });

  it("reads both forms of ENV", () => {
    assert.deepEqual(valuesOf(stepOf(`ENV A="x y" B=x\\ $C D='$C' E=`), { C: "c" }), {
      A: "x y",
      B: "x c",
      D: "$C",
      E: "",
    });
    assert.deepEqual(valuesOf(stepOf("ENV A x y=z")), { A: "x y=z" });
  });

  it("shows a stage an argument from before FROM only if it asks, and lets the build's value win", () => {
    const text = "ARG V=1 W=2\nFROM a:$V\nARG W X=3 Y";
    const [stage] = plan(text, { args: { V: "9", X: "8", Z: "7" } });
    assert.deepEqual(stage.source, { kind: "name", name: "a:9" });
    assert.deepEqual(valuesOf(stage.steps[0]), { W: "2", X: "8", Y: undefined });
  });

  it("keeps only the stages that the target needs", () => {
    const text = "FROM a AS One\nFROM b AS two\nFROM one AS three\nFROM c\nCOPY --from=2 x y";
    const indexes = (target: string) => plan(text, { target }).map(({ index }) => index);
    assert.deepEqual([indexes(""), indexes("two"), indexes("THREE")], [[0, 2, 3], [1], [0, 2]]);
    assert.throws(() => indexes("four"), /no stage called "four"/);
  });

  it("passes over what only a container engine would use", () => {
    for (const line of ['CMD ["a"]', "EXPOSE 80", "LABEL a=b", "HEALTHCHECK --interval=5s CMD a"]) {
      assert.equal(stepOf(line).kind, "ignored");
    }
  });

  for (const [line, reason] of [
    ["ONBUILD RUN a", /ONBUILD is not supported/],
    ["RUM a", /RUM is not an instruction/],
    ["CONSTRUCTOR a", /not an instruction/],
    ["RUN --mount=type=cache,target=/a b", /RUN --mount is not supported/],
    ["RUN", /needs an argument/],
    ["RUN <<END\na", /<<END is not closed/],
    ["ADD https://example.com/a /", /download it in a RUN step/],
    ["COPY a", /a source and a destination/],
    ["COPY --from=0 a b", /from itself/],
    ["COPY --from=5 a b", /no stage 5/],
    ['ENV A="b', /not closed/],
    ["ENV A=b c", /NAME=VALUE/],
    ["SHELL bash", /takes a list/],
    ["FROM --platform=linux/arm64 b", /linux\/amd64/],
    ["FROM b AS", /AS and a name/],
    ["FROM $UNSET", /names no stage/],
  ] as const) {
    it(`refuses ${JSON.stringify(line)} with its line, even in a stage that is not needed`, () => {
      const message = new RegExp(`^Dockerfile:3: .*${reason.source}`);
      assert.throws(() => plan(`FROM a\n\n${line}\nFROM c`), { code: "invalid_dockerfile", message });
    });
  }

  it("refuses a file with no FROM, and one that is not text", () => {
    for (const text of ["", "# nothing", "RUN a", "F\0R\0O\0M\0"]) {
      assert.throws(() => plan(text), { code: "invalid_dockerfile" });
    }
  });

  it("gives a plan or a coded refusal for any text", () => {
    const piece = fc.constantFrom(
      ...["\nFROM ", "\nRUN ", "\nCOPY ", "\nADD ", "\nENV ", "\nARG ", "\nUSER ", "\n# escape=`", "\n", "\r", "\t"],
      ...["a", " ", "=", "\\", "`", '"', "'", "$", "{", "}", ":-", "[", "]", "<<", "<<-", "--from=", "#", "é"],
    );
    const refusedWell = (pieces: string[]): boolean => {
      try {
        return plan(`FROM a\n${pieces.join("")}`).length > 0;
      } catch (error) {
        return error instanceof PaddockError && error.code === "invalid_dockerfile";
      }
    };
    fc.assert(fc.property(fc.array(piece, { maxLength: 25, size: "max" }), refusedWell), { seed: 1, numRuns: 3000 });
  });
});

describe("expanding a word", () => {
  const variables = { SET: "x", EMPTY: "" };
  const braced = (inside: string): string => `$\{${inside}}`;

  it("knows defaults and alternatives", () => {
    const forms = ["SET", "EMPTY:-d", "EMPTY-d", "NO-$SET", "SET:+a", "EMPTY:+a", "EMPTY+a", "toString"];
    assert.deepEqual(
      forms.map((form) => expandWord(braced(form), variables)),
      ["x", "d", "", "x", "a", "", "a", ""],
    );
  });

  it("bounds nesting and growth", () => {
    const deep = Array.from({ length: 20 }).reduce((inner) => braced(`NO:-${inner}`), "a");
    assert.throws(() => expandWord(deep, variables), /nested 16 deep/);
    assert.throws(() => expandWord("$A$A", { A: "a".repeat(200_000) }), /256 KiB/);
  });
});
