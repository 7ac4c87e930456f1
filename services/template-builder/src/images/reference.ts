import { PaddockError } from "#errors";

export interface Reference {
  /** A host, perhaps with a port. */
  registry: string;
  repository: string;
  /** ":tag" or "@sha256:…". */
  version: string;
}

const REGISTRY = /^[a-z0-9][a-z0-9.-]*(:\d{1,5})?$/;
const REST = /^([a-z0-9][a-z0-9._/-]{0,254})(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$/;

/** Completes a name as Docker does: "python" is "docker.io/library/python:latest". */
export function parseReference(text: string): Reference {
  const [first = "", ...others] = text.split("/");
  const hasRegistry = others.length > 0 && /[.:]|^localhost$/.test(first);
  const registry = hasRegistry ? normalRegistry(first) : "docker.io";
  const [, name, tag = ":latest", digest] = REST.exec(hasRegistry ? others.join("/") : text) ?? [];
  if (!name || !REGISTRY.test(registry) || name.split("/").some((part) => !/^[a-z0-9](.*[a-z0-9])?$/.test(part))) {
    const examples = '"python:3.12" or "ghcr.io/acme/app@sha256:…"';
    throw new PaddockError("invalid_argument", `${JSON.stringify(text)} does not name an image, as ${examples} do`);
  }
  const repository = registry === "docker.io" && !name.includes("/") ? `library/${name}` : name;
  return { registry, repository, version: digest ?? tag };
}

export function normalRegistry(text: string): string {
  const host = text.toLowerCase().replace(/^https?:\/\/|\/.*/g, "");
  return /^(index|registry-1)\.docker\.io$/.test(host) ? "docker.io" : host;
}
