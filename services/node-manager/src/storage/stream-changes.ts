import { badStream, type Command, commandTypes } from "#snapshot-format";

const { write, clone, chmod } = commandTypes;

/**
 * `btrfs send` describes the untouched rest of an extent that a write has split as a clone from the base, to the same
 * place. Those are most of a memory file's stream, and the new subvolume has their bytes from the start.
 */
export class Changes {
  /** For each name, the offset from which the file is still the base's. */
  readonly #intactFrom = new Map<string, number>();

  note({ type, attributes }: Command): void {
    if (type === chmod) return;
    const length = type === clone ? numberOf(attributes.cloneLength) : attributes.data?.length;
    const upTo = type === write || type === clone ? numberOf(attributes.offset) + (length ?? 0) : Infinity;
    for (const path of [attributes.path, attributes.pathTo, attributes.pathLink]) {
      if (path) this.#intactFrom.set(String(path), Math.max(upTo, this.#intactFrom.get(String(path)) ?? 0));
    }
  }

  isRedundant({ attributes: { path, clonePath, offset, cloneOffset } }: Command): boolean {
    const intact = numberOf(offset) >= (this.#intactFrom.get(String(path)) ?? 0);
    return intact && isSame(path, clonePath) && isSame(offset, cloneOffset);
  }
}

export function numberOf(attribute: Buffer | undefined): number {
  if (attribute?.length !== 8) throw badStream("lacks a number");
  return Number(attribute.readBigUInt64LE());
}

export function isSame(a: Buffer | undefined, b: Buffer | undefined): boolean {
  return a !== undefined && b !== undefined && a.equals(b);
}
