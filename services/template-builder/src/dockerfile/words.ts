import { PaddockError } from "#errors";
import type { Variables } from "../steps/step.ts";

const MAX_DEPTH = 16;
const MAX_CHARACTERS = 256 * 1024;

/** Cuts at the white space that no quote, escape or "${…}" protects. The words keep their quotes. */
export function splitWords(text: string, escapeCharacter: string): string[] {
  const words = [""];
  let closer = "";
  for (let at = 0; at < text.length; at++) {
    let piece = text.charAt(at);
    if (piece === escapeCharacter && closer !== "'") piece += text.charAt(++at);
    else if (closer) closer = piece === closer ? "" : closer;
    else if (piece === '"' || piece === "'") closer = piece;
    else if (text.startsWith("${", at)) closer = "}";
    if (!closer && /^\s$/.test(piece)) words.push("");
    else words[words.length - 1] += piece;
  }
  return words.filter(Boolean);
}

/** Removes quotes and escapes, and fills in variables, as a shell does. */
export function expandWord(text: string, variables: Variables, escapeCharacter = "\\"): string {
  return expand(text, variables, { escapeCharacter, quotes: true });
}

/** Fills in variables, as in a here-document. Quotes are plain characters. */
export function expandText(text: string, variables: Variables): string {
  return expand(text, variables, { escapeCharacter: "\\", quotes: false });
}

function expand(
  text: string,
  variables: Variables,
  { escapeCharacter, quotes }: { escapeCharacter: string; quotes: boolean },
): string {
  let at = 0;
  const take = (pattern: RegExp): string => {
    pattern.lastIndex = at;
    const found = pattern.exec(text)?.[0] ?? "";
    at += found.length;
    return found;
  };

  function readUntil(closer: string, depth: number): string {
    if (depth > MAX_DEPTH) throw bad(`variables can be nested ${MAX_DEPTH} deep`);
    const inQuotes = closer === '"' || !quotes;
    let result = "";
    while (at < text.length) {
      const character = text.charAt(at++);
      if (character === closer) return result;
      if (character === escapeCharacter) {
        const escapes = !inQuotes || ["$", escapeCharacter, closer].includes(text.charAt(at) || "\n");
        result += escapes ? text.charAt(at++) : character;
      } else if (character === "$") result += readVariable(depth);
      else if (character === '"' && !inQuotes) result += readUntil('"', depth + 1);
      else if (character === "'" && !inQuotes) {
        result += take(/[^']*/y);
        if (!take(/'/y)) throw bad("a ' is not closed");
      } else result += character;
      if (result.length > MAX_CHARACTERS) throw bad("a value can have 256 KiB");
    }
    if (closer) throw bad(`a ${closer === "}" ? "${" : closer} is not closed`);
    return result;
  }

  function readVariable(depth: number): string {
    const braced = take(/\{/y);
    const name = take(/[A-Za-z_]\w*/y);
    const value = Object.hasOwn(variables, name) ? variables[name] : undefined;
    if (!braced) return name ? (value ?? "") : "$";
    const operator = take(/\}|:?[-+]/y);
    if (!name || !operator) throw bad("a variable is $NAME, or a name in braces with nothing, :-, -, :+ or + after it");
    if (operator === "}") return value ?? "";
    const word = readUntil("}", depth + 1);
    const isSet = operator.startsWith(":") ? Boolean(value) : value !== undefined;
    if (operator.endsWith("+")) return isSet ? word : "";
    return isSet ? (value ?? "") : word;
  }

  return readUntil("", 0);
}

export function bad(message: string): PaddockError {
  return new PaddockError("invalid_dockerfile", message);
}
