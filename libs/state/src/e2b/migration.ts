import type { Migration } from "#event-log";

/** What E2B's API says and Paddock's has no word for. Nothing here decides a sandbox's life or its policy. */
export const e2bMigration: Migration = {
  name: "e2b-1",
  script: `
    create table e2b_settings (sandbox_id text primary key, settings jsonb not null);
    create table e2b_grants (
      sandbox_id text not null,
      tenant text not null,
      actor text not null,
      token_epoch integer not null,
      time timestamptz not null default now(),
      primary key (sandbox_id, actor)
    );
    create table e2b_builds (
      id text primary key,
      tenant text not null,
      request jsonb not null,
      operation_id text not null default '',
      step_names text[] not null default '{}',
      digest text not null default '',
      time timestamptz not null default now()
    );
    create index on e2b_builds (tenant, digest);`,
};
