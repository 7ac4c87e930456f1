import { isUnder } from "../decision/paths.ts";
import { opensWebSocket } from "../decision/websockets.ts";

type Methods = string[] | "any";

/** What was seen at a prefix. */
interface Use {
  methods: Methods;
  websocket: boolean;
}

/** More prefixes for one host than this are more than a person reviews. */
export const MAX_PREFIXES = 12;

/** The path prefixes of one host with their methods, all cut to the greatest depth at which they are few enough. */
export class PathSet {
  #uses = new Map<string, Use>();
  #depth = Number.POSITIVE_INFINITY;

  add(prefix: string, use: Use): void {
    this.#merge(prefix, use);
    this.shrinkTo(MAX_PREFIXES);
  }

  shrinkTo(count: number): void {
    while (this.#uses.size > count) {
      const entries = [...this.#uses];
      this.#depth = Math.max(...entries.map(([prefix]) => prefix.split("/").length - 1)) - 1;
      this.#uses = new Map();
      for (const [prefix, use] of entries) this.#merge(prefix, use);
    }
  }

  /** Leaves out what a shorter prefix covers. An empty list of methods is every method, as in a rule. */
  rules(): { pathPrefix: string; methods: string[]; websocket?: boolean }[] {
    const entries = [...this.#uses].sort(([a], [b]) => (a < b ? -1 : 1));
    return entries.flatMap(([pathPrefix, own]) => {
      const above = entries.flatMap(([other, use]) => (other !== pathPrefix && isUnder(pathPrefix, other) ? use : []));
      const covered = above.flatMap((use) => use.methods);
      const websocket = own.websocket && !above.some((use) => use.websocket);
      const isNew = (method: string): boolean => !covered.includes("any") && !covered.includes(method);
      const needed = [own.methods].flat().filter(isNew);
      if (websocket && !needed.includes("GET")) needed.push("GET");
      if (needed.length === 0) return [];
      const methods = needed.includes("any") ? [] : needed;
      const byDefault = opensWebSocket({ methods }) && (methods.length === 0 || methods.includes("GET"));
      return { pathPrefix, methods, websocket: websocket === byDefault ? undefined : websocket };
    });
  }

  #merge(prefix: string, { methods, websocket }: Use): void {
    const cut = prefix
      .split("/")
      .slice(0, this.#depth + 1)
      .join("/");
    const known = this.#uses.get(cut) ?? { methods: [], websocket: false };
    this.#uses.set(cut, {
      methods: known.methods === "any" || methods === "any" ? "any" : [...new Set([...known.methods, ...methods])],
      websocket: known.websocket || websocket,
    });
  }
}
