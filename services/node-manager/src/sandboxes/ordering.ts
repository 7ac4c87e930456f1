// Assignments come late, twice, and from a log that was restored. These say which of them count.
import type { Assignment } from "#proto/node/v1/control_pb";
import type { JournalEntry } from "#proto/node/v1/journal_pb";

export function isLate(entry: JournalEntry, { epoch, revision }: Assignment, generation: number): boolean {
  if (generation !== entry.generation) return generation < entry.generation;
  return epoch < entry.epoch || revision < entry.revision;
}

/** A restored log asks after an earlier placement. The VM of the later one stays until the operator agrees. */
export function isSpared(entry: JournalEntry, { epoch, step }: Assignment): boolean {
  return epoch > 0 && epoch < entry.epoch && step?.goal.case !== "start";
}
