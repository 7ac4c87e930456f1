import type { Migration } from "#subscriber";

/**
 * The entries outlast the log's records, so they are migrated and never dropped. The first release made the same two
 * tables and four indexes as a view, and they are taken over as they are. `copied` has the last position of each kind
 * that is in `entries` or counted in `removals`. Positions have no gaps, so a count gives it.
 */
export const entriesMigration: Migration = {
  name: "entries-1",
  script: `
    create table if not exists entries (
      id bigint generated always as identity primary key,
      time timestamptz not null,
      tenant text not null,
      sandbox_id text not null,
      actor text not null,
      on_behalf_of text not null,
      type text not null,
      is_record boolean not null,
      data bytea not null
    );
    create index if not exists entries_time_id_idx on entries (time, id);
    create index if not exists entries_tenant_time_id_idx on entries (tenant, time, id);
    create index if not exists entries_sandbox_id_time_id_idx on entries (sandbox_id, time, id);
    create index if not exists entries_time_idx on entries (time) where is_record;
    create table if not exists removals (count bigint not null, before timestamptz);
    insert into removals select 0, null where not exists (select from removals);
    create table copied (position bigint not null, record_position bigint not null);
    insert into copied
    select count(*) filter (where not is_record), count(*) filter (where is_record) + (select count from removals)
    from entries;`,
};
