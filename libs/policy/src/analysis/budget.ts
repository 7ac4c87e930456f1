import { PaddockError } from "#errors";

export class TooComplex extends PaddockError {
  constructor() {
    super("invalid_policy", "the policies have too many combinations of hosts, ranges, ports and paths to compare");
  }
}

/** Bounds an analysis without a clock. A step is about one rule held against one request. */
export class Budget {
  #left: number;

  constructor(steps: number) {
    this.#left = steps;
  }

  spend(steps: number): void {
    this.#left -= steps;
    if (this.#left < 0) throw new TooComplex();
  }
}
