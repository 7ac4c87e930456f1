import { create } from "@bufbuild/protobuf";
import { closest, distance } from "fastest-levenshtein";
import { PaddockError } from "#errors";
import type { Projection, Sql } from "#event-log";
import { type TemplateRef, TemplateRefSchema } from "#proto/events/v1/types_pb";
import { projectEvents } from "../event-codec.ts";

export function templateStream(name: string): string {
  return `template/${name}`;
}

export const templateProjection: Projection = {
  name: "templates",
  version: 1,
  tables: ["templates"],
  schema: "create table templates (name text primary key, digest text not null);",
  apply: projectEvents(async (sql, { payload }) => {
    if (payload.case !== "templateTagged") return;
    await sql`insert into templates values (${payload.value.name}, ${payload.value.digest})
      on conflict (name) do update set digest = excluded.digest`;
  }),
};

export function withTag(name: string): string {
  return name.includes(":") ? name : `${name || "base"}:latest`;
}

export async function listTemplates(sql: Sql): Promise<TemplateRef[]> {
  const rows = await sql<{ name: string; digest: string }[]>`select * from templates order by name`;
  return rows.map((row) => create(TemplateRefSchema, row));
}

/** Takes a name, with or without its tag, or a digest. */
export async function resolveTemplate(sql: Sql, text: string): Promise<TemplateRef> {
  const name = withTag(text);
  const [row] = await sql<{ name: string; digest: string }[]>`
    select * from templates where name = ${name} or digest = ${name} order by name limit 1`;
  if (row) return create(TemplateRefSchema, row);
  const names = (await listTemplates(sql)).map((template) => template.name);
  const nearest = names.length > 0 ? closest(name, names) : undefined;
  const hint =
    nearest && distance(name, nearest) <= 2
      ? `did you mean "${nearest.replace(/:latest$/, "")}"?`
      : "`paddock template ls` lists them";
  throw new PaddockError("template_not_found", `template "${text}" not found; ${hint}`);
}
