import { isUnder } from "../decision/paths.ts";

type Methods = string[] | "any";

/** More prefixes for one host than this are more than a person reviews. */
export const MAX_PREFIXES = 12;

/** The path prefixes of one host with their methods, all cut to the greatest depth at which they are few enough. */
export class PathSet {
  #methods = new Map<string, Methods>();
  #depth = Number.POSITIVE_INFINITY;

  add(prefix: string, methods: Methods): void {
    this.#merge(prefix, methods);
    this.shrinkTo(MAX_PREFIXES);
  }

  shrinkTo(count: number): void {
    while (this.#methods.size > count) {
      const entries = [...this.#methods];
      this.#depth = Math.max(...entries.map(([prefix]) => prefix.split("/").length - 1)) - 1;
      this.#methods = new Map();
      for (const [prefix, methods] of entries) this.#merge(prefix, methods);
    }
  }

  /** Leaves out what a shorter prefix covers. An empty list of methods is every method, as in a rule. */
  rules(): { pathPrefix: string; methods: string[] }[] {
    const entries = [...this.#methods].sort(([a], [b]) => (a < b ? -1 : 1));
    return entries.flatMap(([pathPrefix, own]) => {
      const above = entries.flatMap(([other, methods]) =>
        other !== pathPrefix && isUnder(pathPrefix, other) ? methods : [],
      );
      if (above.includes("any")) return [];
      if (own === "any") return { pathPrefix, methods: [] };
      const methods = own.filter((method) => !above.includes(method));
      return methods.length > 0 ? { pathPrefix, methods } : [];
    });
  }

  #merge(prefix: string, methods: Methods): void {
    const cut = prefix
      .split("/")
      .slice(0, this.#depth + 1)
      .join("/");
    const known = this.#methods.get(cut) ?? [];
    this.#methods.set(cut, known === "any" || methods === "any" ? "any" : [...new Set([...known, ...methods])]);
  }
}
