import type { EgressRecord } from "#proto/events/v1/egress_pb";
import type { Internet } from "#testbed/internet";

/** Root in a guest, with its gateway in the sealed network. */
export interface Guest {
  /** Gives the line's status, and its output followed by its errors. */
  sh(line: string): Promise<{ code: number | null; out: string }>;
  /** Returns once it is enforced, and empties `Internet.seen`. */
  setPolicy(file: string): Promise<void>;
  /** Those made under the current policy. */
  records(): Promise<EgressRecord[]>;
}

/** What the checks work on. */
export interface Subject {
  internet: Internet;
  guest: Guest;
  /** Runs a line as root in a second sandbox. */
  inNeighbour(line: string): Promise<string>;
  setSecret(name: string, value: string): Promise<void>;
  /** How long to wait for what must happen. */
  patienceMs: number;
}
