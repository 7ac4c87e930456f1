// The first statement of every connection. A pooler refuses these settings as start-up parameters, and greets a client
// with what an earlier server said of itself, so the server is asked.

export interface Server {
  isReadOnly: boolean;
  isPooled: boolean;
  /** When it started, which tells it from the one that takes its place. */
  identity: string;
}

/** Postgres ends the session of a machine that is gone within ten seconds, and with it the locks that others wait for. */
const OVER_A_NETWORK = {
  tcp_keepalives_idle: 4,
  tcp_keepalives_interval: 2,
  tcp_keepalives_count: 3,
  tcp_user_timeout: 10_000,
};

/** A pooler answers TCP's probes itself, so behind one a session lasts only while its link sends heartbeats. */
const BEHIND_A_POOLER = {
  ...OVER_A_NETWORK,
  idle_in_transaction_session_timeout: 10_000,
  idle_session_timeout: 10_000,
};

/** A pooler makes up the `greetedPid` that it gives a client. The statement's one row is for `parseServer`. */
export function setUpStatement(greetedPid: number, isRemote: boolean): string {
  const isPooled = `pg_backend_pid() <> ${greetedPid}`;
  const settings = Object.entries(BEHIND_A_POOLER).map(
    ([name, value]) => `('${name}', '${value}', ${isRemote && name in OVER_A_NETWORK ? "true" : isPooled})`,
  );
  return `
    select concat_ws(' ', current_setting('transaction_read_only'), ${isPooled},
      extract(epoch from pg_postmaster_start_time()), count(set_config(name, value, false)))
    from (values ${settings.join(", ")}) as settings (name, value, applies)
    where applies and current_setting(name, true) is not null`;
}

export function parseServer(text: string): Server {
  const [readOnly, pooled, identity = ""] = text.split(" ");
  return { isReadOnly: readOnly === "on", isPooled: pooled === "t", identity };
}
