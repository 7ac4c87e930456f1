import type { Dockerfile } from "#proto/api/v1/template_pb";
import { type Source, type StagePlan, StepError } from "../steps/step.ts";
import { argumentsOf, checkShape, readAction } from "./read-action.ts";
import { type Instruction, readInstructions } from "./read-instructions.ts";
import { bad, expandWord, splitWords } from "./words.ts";

const PLATFORM = { PLATFORM: "linux/amd64", OS: "linux", ARCH: "amd64", VARIANT: "" };

/** Checks the whole file, and gives the stages that the target needs, with the target last. */
export function planDockerfile(dockerfile: Omit<Dockerfile, "$typeName">): StagePlan[] {
  const { text, args: given, contextUploadId, target } = dockerfile;
  const fileName = dockerfile.name || "Dockerfile";
  let globals: Record<string, string> = Object.fromEntries(
    ["BUILD", "TARGET"].flatMap((side) => Object.entries(PLATFORM).map(([name, value]) => [side + name, value])),
  );
  const stages: StagePlan[] = [];
  const names = new Map<string, number>();

  function sourceNamed(word: string): Source {
    const name = expandWord(word, globals);
    if (!name) throw bad(`${word || "--from"} names no stage, template or image`);
    const index = /^\d+$/.test(name) ? Number(name) : names.get(name.toLowerCase());
    if (index === undefined) return { kind: "name", name };
    if (index < stages.length) return { kind: "stage", index };
    throw bad(`there is no stage ${name} before this one`);
  }

  function beginStage(instruction: Instruction): void {
    checkShape(instruction);
    const { place, label, flags, escapeCharacter } = instruction;
    const [from = "", as, name, ...extra] = splitWords(instruction.text, escapeCharacter);
    if (as && (as.toUpperCase() !== "AS" || !/^[a-z][\w.-]*$/i.test(name ?? "") || extra.length > 0)) {
      throw bad("FROM takes an image, and perhaps AS and a name");
    }
    const platform = expandWord(flags.get("platform") ?? "", globals);
    if (!/^(linux\/(amd64|x86_64).*)?$/.test(platform)) throw bad(`sandboxes run linux/amd64, and not ${platform}`);
    if (name && names.has(name.toLowerCase())) throw bad(`two stages are called ${name}`);
    const index = stages.length;
    stages.push({ index, place, label, source: sourceNamed(from), steps: [] });
    if (name) names.set(name.toLowerCase(), index);
  }

  function add(instruction: Instruction): void {
    const { keyword, place, label } = instruction;
    const stage = stages.at(-1);
    if (keyword === "FROM") beginStage(instruction);
    else if (stage) {
      const action = readAction(instruction, { contextUploadId, given, globals, sourceNamed });
      if (action.kind === "copy" && action.from.kind === "stage" && action.from.index === stage.index) {
        throw bad("a stage cannot copy from itself");
      }
      stage.steps.push({ ...action, place, label });
    } else if (keyword === "ARG") {
      for (const [name, value] of argumentsOf(instruction, { given, globals }))
        if (value) globals = { ...globals, [name]: value(globals) };
    } else throw bad("a Dockerfile begins with FROM, and only ARG may come before it");
  }

  for (const instruction of readInstructions(text, fileName)) {
    try {
      add(instruction);
    } catch (cause) {
      throw new StepError(instruction, cause);
    }
  }
  if (stages.length === 0) throw bad(`${fileName} has no FROM`);
  const last = target ? names.get(target.toLowerCase()) : stages.length - 1;
  if (last === undefined) throw bad(`${fileName} has no stage called "${target}"`);
  return neededFor(last, stages);
}

function neededFor(target: number, stages: StagePlan[]): StagePlan[] {
  const needed = new Set([target]);
  for (const { index, source, steps } of stages.toReversed()) {
    if (!needed.has(index)) continue;
    const sources = [source, ...steps.flatMap((step) => (step.kind === "copy" ? step.from : []))];
    for (const from of sources) if (from.kind === "stage") needed.add(from.index);
  }
  return stages.filter(({ index }) => needed.has(index));
}
