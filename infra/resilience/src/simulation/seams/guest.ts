// The twin of the guest's client. A guest here does nothing but answer.
import type { Dial, GuestClient } from "#guest-client";

export function createGuestClient({ dial }: { dial: Dial }): GuestClient {
  const call = async (...values: unknown[]): Promise<void> => void (await dial(values.at(-1) as AbortSignal));
  return { restore: call, startUp: call, flush: call, setClock: call } as unknown as GuestClient;
}
