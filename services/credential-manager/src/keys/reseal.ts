import { messageOf } from "#errors";
import type { Sql } from "#event-log";
import type { Logger } from "#service";
import { type KeyRing, ROOT_PURPOSE, secretPurpose } from "./key-ring.ts";

const BATCH = 200;

/** Encrypts again, with the first key, all that is under another. A secret that is set meanwhile is left alone. */
export async function reseal(sql: Sql, ring: KeyRing, log: Logger): Promise<void> {
  const { currentHeader } = ring;
  const isStale = sql`substring(sealed for ${currentHeader.length}::integer) <> ${currentHeader}`;
  let count = 0;
  function renew(purpose: string, sealed: Buffer): Buffer {
    const plain = ring.open(purpose, sealed);
    const renewed = ring.seal(purpose, plain.reveal());
    plain.wipe();
    count++;
    return renewed;
  }

  for (const { sealed } of await sql<{ sealed: Buffer }[]>`select sealed from root_authority where ${isStale}`) {
    await sql`update root_authority set sealed = ${renew(ROOT_PURPOSE, sealed)}`;
  }
  const stale = sql<{ tenant: string; name: string; sealed: Buffer }[]>`select * from secret_values where ${isStale}`;
  for await (const rows of stale.cursor(BATCH)) {
    for (const { tenant, name, sealed } of rows) {
      let renewed: Buffer;
      try {
        renewed = renew(secretPurpose(tenant, name), sealed);
      } catch (error) {
        log.error({ tenant, secret: name }, messageOf(error));
        continue;
      }
      await sql`update secret_values set sealed = ${renewed}
        where tenant = ${tenant} and name = ${name} and sealed = ${sealed}`;
    }
  }
  if (count > 0) log.info({ count }, "encrypted again with the first key");
}
