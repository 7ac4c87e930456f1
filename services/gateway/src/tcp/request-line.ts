const METHOD_SO_FAR = /^[\w!#$%&'*+.^`|~-]*$/;
/** More of a word than this changes no answer. */
const KEPT_CHARACTERS = 8;

export type LineKind = "request" | "other" | "unsure";

/**
 * Returns a function that follows a connection's first line, in pieces of any size, and says whether a server could
 * take it for an HTTP request. Any token can be a method.
 */
export function watchRequestLine(): (chunk: Buffer) => LineKind {
  let held = "";
  return (chunk) => {
    const [line = "", nextLine] = `${held}${chunk.toString("latin1")}`.trimStart().split("\n", 2);
    const words = line.split(/[ \t\r\v\f]+/, 3);
    const [method = "", target = "", version = ""] = words;
    if (!METHOD_SO_FAR.test(method)) return "other";
    if (/^(\/|https?:)/i.test(target) || /^HTTP\//i.test(version)) return "request";
    if (nextLine !== undefined || !"HTTP/".startsWith(version.toUpperCase())) return "other";
    held = words.map((word) => word.slice(0, KEPT_CHARACTERS)).join(" ");
    return "unsure";
  };
}
