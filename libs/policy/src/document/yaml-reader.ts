import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, type Node, parseDocument, visit } from "yaml";
import { Fault, type Place, quote, suggest } from "./fault.ts";
import { POLICY_LIMITS } from "./limits.ts";
import { checkCount } from "./normalise-fields.ts";

/** Reads one value. A reader throws a `Fault` for anything that it does not expect. */
export type Read<T> = (node: unknown, place: Place) => T;

const STAR_ADVICE = 'a value that starts with "*" needs quotes, as in "*.example.com"';

/** Reads YAML, and so JSON, strictly, and remembers the line of each place. Every scalar is text until it is read. */
export class YamlReader {
  readonly #lines = new Map<string, number>();
  readonly #counter = new LineCounter();
  readonly #aliased = new Map<Node, Node | undefined>();

  /** Returns the root node. */
  parse(text: string): unknown {
    const document = parseDocument(text, {
      schema: "failsafe",
      uniqueKeys: false,
      prettyErrors: false,
      lineCounter: this.#counter,
    });
    const error = document.errors[0] ?? document.warnings[0];
    if (error) {
      this.#lines.set("", this.#counter.linePos(error.pos[0]).line);
      if (error.code === "MULTIPLE_DOCS") throw new Fault([], 'a policy is one document; remove the "---"');
      if (error.code === "BAD_ALIAS") throw new Fault([], STAR_ADVICE);
      if (text.startsWith("{secret}", error.pos[0]))
        throw new Fault([], 'a value that has "{secret}" needs quotes here, as in "Bearer {secret}"');
      throw new Fault([], `this is not valid YAML or JSON: ${quote(error.message).slice(1, -1)}`);
    }
    const anchors = new Map<string, Node>();
    visit(document, {
      Node: (_, node) => {
        if (isAlias(node)) this.#aliased.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
    return document.contents;
  }

  /** The line of a place, or of the nearest thing around it that the file has. */
  lineOf(place: Place): number {
    return this.#lines.get(place.join("/")) ?? (place.length > 0 ? this.lineOf(place.slice(0, -1)) : 1);
  }

  isEmpty(node: unknown): boolean {
    if (!isScalar(node)) return node === null;
    return String(node.value).trim() === "" || (node.type === "PLAIN" && /^(~|null)$/i.test(String(node.value)));
  }

  readonly text: Read<string> = (given, place) => {
    const node = this.#follow(given, place);
    // An empty value would mean the default, which is often wider than what was meant.
    if (this.isEmpty(node)) throw new Fault(place, `${nameOf(place)} is empty; give a value or remove it`);
    if (isScalar(node)) return String(node.value).trim();
    throw new Fault(place, `${nameOf(place)} takes one value${isMap(node) ? '; put quotes around one with "{"' : ""}`);
  };

  /** One value stands for a list of one. */
  list<T>(read: Read<T>, limit: number = POLICY_LIMITS.listItems): Read<T[]> {
    return (given, place) => {
      const node = this.#follow(given, place);
      if (!isSeq(node)) return [read(node, place)];
      checkCount(node.items, limit, place);
      return node.items.map((item, index) => read(item, this.#note([...place, index], item)));
    };
  }

  fields<T extends object>(readers: { [K in keyof T]: Read<T[K]> }, example: string): Read<Partial<T>> {
    const keys = Object.keys(readers);
    return (given, place) => {
      const node = this.#follow(given, place);
      if (!isMap(node)) throw new Fault(place, `expected keys and values, such as "${example}"`);
      const result: Partial<T> = {};
      for (const pair of node.items) {
        const name = String(isScalar(pair.key) ? pair.key.value : pair.key);
        const key = name as keyof T;
        const here = this.#note([...place, name], pair.key);
        if (!keys.includes(name)) throw new Fault(here, `unknown key ${quote(name)}; ${suggest(name, keys)}`);
        if (key in result)
          throw new Fault(here, `"${name}" is given twice; merge the two, or start a new rule with "-"`);
        result[key] = readers[key](pair.value, here);
      }
      return result;
    };
  }

  #follow(node: unknown, place: Place): unknown {
    if (!isAlias(node)) return node;
    const target = this.#aliased.get(node);
    if (!target) throw new Fault(place, STAR_ADVICE);
    return target;
  }

  #note(place: Place, node: unknown): Place {
    if (isNode(node) && node.range) this.#lines.set(place.join("/"), this.#counter.linePos(node.range[0]).line);
    return place;
  }
}

function nameOf(place: Place): string {
  return `"${place.findLast((step) => typeof step === "string")}"`;
}
