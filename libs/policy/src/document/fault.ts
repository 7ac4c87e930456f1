import { closest, distance } from "fastest-levenshtein";

/** Where a value stands in a policy, such as `["allow", 2, "ports", 0]`. */
export type Place = (string | number)[];

/** A mistake in a policy. The two entry points turn it into an error that names a line or a field. */
export class Fault extends Error {
  readonly place: Place;

  constructor(place: Place, message: string) {
    super(message);
    this.place = place;
  }
}

/** Safe to print in a terminal, and short. */
export function quote(text: string): string {
  const escaped = JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
  return escaped.replace(/(?! )[\p{C}\p{Z}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** `did you mean "x"?` if one of the choices is near, and otherwise the fallback. */
export function suggest(
  text: string,
  choices: readonly string[],
  fallback = `use one of ${choices.join(", ")}`,
): string {
  const lower = choices.map((choice) => choice.toLowerCase());
  const typed = text.slice(0, 200).toLowerCase();
  const longer = lower.find((choice) => typed.length > 2 && choice.startsWith(typed));
  const nearest = closest(typed, lower) as string | undefined;
  const best = longer ?? (nearest !== undefined && distance(typed, nearest) <= 2 ? nearest : undefined);
  return best === undefined ? fallback : `did you mean "${choices[lower.indexOf(best)]}"?`;
}
