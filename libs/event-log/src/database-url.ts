import * as z from "zod";
import { connectDatabase } from "./database.ts";
import { isConnectionFault } from "./outage.ts";

const MAX_HOSTS = 16;
const PARTS = /^(postgres(?:ql)?:\/\/(?:[^/?]*@)?)([^/?]+)(.*)$/;

export const databaseUrlSetting = z.string().refine((url) => urlsOfHosts(url).length > 0, {
  error: `must be a URL such as postgres://user:password@host/database, with at most ${MAX_HOSTS} hosts`,
});

export const poolSizeSetting = z.coerce.number().int().min(1).max(100);

/** One URL for each host of `postgres://user@one:5432,other:5432/database`, which `URL` cannot parse. None if it is bad. */
export function urlsOfHosts(url: string): string[] {
  const [, start, hosts = "", rest] = PARTS.exec(url) ?? [];
  const urls = hosts.split(",").map((host) => (/^[^@]+$/.test(host) ? `${start}${host}${rest}` : ""));
  return urls.length <= MAX_HOSTS && urls.every((each) => URL.canParse(each)) ? urls : [];
}

/** The URL of the one host that takes writes, for work that must stay on one server, or that another program does. */
export async function findWriter(url: string): Promise<string> {
  const others = urlsOfHosts(url);
  const last = others.pop() ?? url;
  for (const each of others) {
    const sql = connectDatabase(each, 1);
    try {
      await sql`select`;
      return each;
    } catch (error) {
      if (!isConnectionFault(error)) throw error;
    } finally {
      await sql.end({ timeout: 0 });
    }
  }
  return last;
}
