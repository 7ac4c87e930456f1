import pLimit from "p-limit";
import type { Backend } from "../backends/backend.ts";

const PARALLEL_CHECKS = 16;

/** Those of the objects that the back end does not have whole. */
export async function findMissing<Stored extends { objectId: string; bytes: number }>(
  backend: Backend,
  objects: Stored[],
): Promise<Stored[]> {
  const limit = pLimit(PARALLEL_CHECKS);
  const sizes = await Promise.all(objects.map(({ objectId }) => limit(() => backend.measure(objectId))));
  return objects.filter(({ bytes }, index) => sizes[index] !== bytes);
}
