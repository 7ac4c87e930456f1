import { DockerfileParser, type Heredoc } from "dockerfile-ast";
import { StepError } from "../steps/step.ts";
import { bad } from "./words.ts";

export interface HereDocument {
  name: string;
  /** As it stands among the arguments, such as `<<-"EOF"`. */
  marker: string;
  content: string;
}

export interface Instruction {
  keyword: string;
  /** Such as "Dockerfile:7". */
  place: string;
  flags: Map<string, string>;
  /** The rest, on one line. */
  text: string;
  hereDocuments: HereDocument[];
  /** All on one line, but for the here-documents. */
  label: string;
  escapeCharacter: string;
}

const MAX_INSTRUCTIONS = 1000;

export function readInstructions(source: string, fileName: string): Instruction[] {
  const text = source.replace(/^\uFEFF/, "").replace(/\r\n?/g, "\n");
  if (text.includes("\0")) throw bad(`${fileName} holds a NUL byte; save it as UTF-8 text`);
  const lines = text.split("\n");
  const parsed = DockerfileParser.parse(text);
  const escapeCharacter = parsed.getEscapeCharacter();
  const all = parsed.getInstructions();
  if (all.length > MAX_INSTRUCTIONS) throw bad(`${fileName} has more than ${MAX_INSTRUCTIONS} instructions`);

  return all.map((instruction) => {
    const { start, end } = instruction.getRange();
    const place = `${fileName}:${start.line + 1}`;
    const rest = lines.slice(start.line, end.line + 1);
    const label = takeContinued(rest, escapeCharacter).trim();
    const keyword = label.split(/\s/, 1)[0] ?? "";
    let remainder = label.slice(keyword.length).trimStart();

    const flags = new Map<string, string>();
    for (let flag = FLAG.exec(remainder); flag; flag = FLAG.exec(remainder)) {
      flags.set(flag[1] ?? "", flag[2] ?? "");
      remainder = remainder.slice(flag[0].length);
    }
    // The library declares this method only on the instructions that can have a here-document.
    const found = (instruction as unknown as { getHeredocs(): Heredoc[] }).getHeredocs();
    const hereDocuments = found.map((heredoc) => {
      const range = heredoc.getStartRange();
      const marker = lines[range.start.line]?.slice(range.start.character, range.end.character) ?? "";
      const body = rest.map((line) => (marker.includes("<<-") ? line.replace(/^\t+/, "") : line));
      const name = heredoc.getName();
      const length = body.indexOf(name);
      if (length < 0 || !heredoc.getDelimiterRange()) throw new StepError({ place }, bad(`${marker} is not closed`));
      rest.splice(0, length + 1);
      return {
        name,
        marker,
        content: body
          .slice(0, length)
          .map((line) => `${line}\n`)
          .join(""),
      };
    });
    return { keyword: keyword.toUpperCase(), place, flags, text: remainder, hereDocuments, label, escapeCharacter };
  });
}

const FLAG = /^--([\w-]+)(?:=(\S*))?(?:\s+|$)/;

/** Takes the first line and those that continue it. Comments and empty lines between them do not count. */
function takeContinued(lines: string[], escapeCharacter: string): string {
  let joined = "";
  for (let line = lines.shift(); line !== undefined; line = lines.shift()) {
    if (/^\s*(#|$)/.test(line)) continue;
    if (!line.trimEnd().endsWith(escapeCharacter)) return joined + line;
    joined += line.trimEnd().slice(0, -1);
  }
  return joined;
}
