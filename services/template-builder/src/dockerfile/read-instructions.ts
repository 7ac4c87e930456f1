import { StepError } from "../steps/step.ts";
import { bad, splitWords } from "./words.ts";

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
const FLAG = /^--([\w-]+)(?:=(\S*))?(?:\s+|$)/;
const DIRECTIVE = /^\s*#\s*(syntax|escape|check)\s*=(.*)/i;
const MARKER = /^\d*<<(-?) ?(["']?)([A-Za-z_][\w.-]*)\2$/;

/** The dockerfile-ast package would also find here-documents in quoted text and in a shell's shifts. */
export function readInstructions(source: string, fileName: string): Instruction[] {
  if (source.includes("\0")) throw bad(`${fileName} holds a NUL byte; save it as UTF-8 text`);
  const lines = source.replace(/^\uFEFF/, "").split(/\r\n?|\n/);
  const count = lines.length;
  const escapeCharacter = escapeCharacterOf(lines);
  const instructions: Instruction[] = [];
  for (;;) {
    const first = lines.findIndex((line) => !isBlank(line));
    if (first < 0) return instructions;
    if (instructions.length === MAX_INSTRUCTIONS) throw bad(`${fileName} has over ${MAX_INSTRUCTIONS} instructions`);
    const place = `${fileName}:${count - lines.length + first + 1}`;
    const label = takeContinued(lines, escapeCharacter).trim();
    const word = label.split(/\s/, 1)[0] ?? "";
    const keyword = word.toUpperCase();
    let text = label.slice(word.length).trimStart();

    const flags = new Map<string, string>();
    for (let flag = FLAG.exec(text); flag; flag = FLAG.exec(text)) {
      flags.set(flag[1] ?? "", flag[2] ?? "");
      text = text.slice(flag[0].length);
    }
    const markers = ["RUN", "COPY", "ADD"].includes(keyword) ? markersIn(text, escapeCharacter) : [];
    const hereDocuments = markers.map((marker) => takeHereDocument(lines, marker, place));
    instructions.push({ keyword, place, flags, text, hereDocuments, label, escapeCharacter });
  }
}

function escapeCharacterOf(lines: string[]): string {
  for (const line of lines) {
    const [, name, value] = DIRECTIVE.exec(line) ?? [];
    if (!name) break;
    if (name.toLowerCase() === "escape" && value?.trim() === "`") return "`";
  }
  return "\\";
}

function isBlank(line: string): boolean {
  return /^\s*(#|$)/.test(line);
}

function markersIn(text: string, escapeCharacter: string): string[] {
  const words = splitWords(text, escapeCharacter);
  const joined = words.map((word, index) => (/^<<-?$/.test(word) ? `${word} ${words[index + 1] ?? ""}` : word));
  return joined.filter((word) => MARKER.test(word));
}

function takeHereDocument(lines: string[], marker: string, place: string): HereDocument {
  const [, stripsTabs, , name = ""] = MARKER.exec(marker) ?? [];
  let content = "";
  for (let line = lines.shift(); line !== undefined; line = lines.shift()) {
    if (stripsTabs) line = line.replace(/^\t+/, "");
    if (line === name) return { name, marker, content };
    content += `${line}\n`;
  }
  throw new StepError({ place }, bad(`${marker} is not closed`));
}

/** Takes the first line and those that continue it. Comments and empty lines between them do not count. */
function takeContinued(lines: string[], escapeCharacter: string): string {
  let joined = "";
  for (let line = lines.shift(); line !== undefined; line = lines.shift()) {
    if (isBlank(line)) continue;
    if (!line.trimEnd().endsWith(escapeCharacter)) return joined + line;
    joined += line.trimEnd().slice(0, -1);
  }
  return joined;
}
