import { execFile } from "node:child_process";
import { mkdtemp, symlink, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { PaddockError } from "#errors";
import type { BuildTemplateRequest } from "#proto/api/v1/template_pb";
import type { Build } from "../builds/build.ts";
import { MAX_JSON_BYTES } from "./image.ts";
import { openPullProxy } from "./pull-proxy.ts";
import { normalRegistry, parseReference, type Reference } from "./reference.ts";

/** Runs skopeo against one registry, with none of this machine's logins, and gives what it prints. */
export async function runSkopeo(build: Build, reference: Reference, [verb = "", ...args]: string[]): Promise<Buffer> {
  const { settings, request, signal } = build;
  const { registry } = reference;
  const home = await mkdtemp(join(build.dir, "skopeo-"));
  const login = loginFor(request, registry);
  await writeFile(join(home, "auth.json"), JSON.stringify({ auths: login ? { [registry]: { auth: login } } : {} }));
  if (settings.NODE_EXTRA_CA_CERTS) await symlink(resolve(settings.NODE_EXTRA_CA_CERTS), join(home, "extra.crt"));

  const local = settings.PADDOCK_LOCAL_REGISTRIES.find((entry) => normalRegistry(entry) === registry);
  const prefix = verb === "copy" ? "--src-" : "--";
  const flags = [`authfile=${home}/auth.json`, `cert-dir=${home}`, `tls-verify=${!local?.startsWith("http://")}`];
  const proxy = local ? undefined : await openPullProxy(settings, registry);
  const env = { PATH: process.env.PATH, HOME: home, TMPDIR: home, HTTPS_PROXY: proxy?.url, HTTP_PROXY: proxy?.url };
  try {
    const argv = ["--insecure-policy", verb, ...flags.map((flag) => prefix + flag), ...args];
    const options = { env, signal, encoding: "buffer", maxBuffer: MAX_JSON_BYTES, killSignal: "SIGKILL" } as const;
    return (await promisify(execFile)("skopeo", argv, options)).stdout;
  } catch (cause) {
    signal.throwIfAborted();
    throw proxy?.refusal() ?? explain(cause as { code?: unknown; stderr?: Buffer }, reference, login !== undefined);
  } finally {
    proxy?.close();
  }
}

function loginFor({ logins, source }: BuildTemplateRequest, registry: string): string | undefined {
  const ofImage = source.case === "image" ? parseReference(source.value).registry : "";
  const login = logins.find((given) => (normalRegistry(given.registry) || ofImage) === registry);
  return login && Buffer.from(`${login.username}:${login.password}`).toString("base64");
}

function explain(
  { code, stderr }: { code?: unknown; stderr?: Buffer },
  reference: Reference,
  hasLogin: boolean,
): Error {
  if (code === "ENOENT") return new PaddockError("unsupported_host", 'skopeo is not installed; run "paddock setup"');
  const name = `${reference.registry}/${reference.repository}${reference.version}`;
  const text = String(stderr).trim();
  const said = (/msg="(.*)"$/.exec(text)?.[1] ?? text).replaceAll('\\"', '"').slice(-400);
  if (/manifest unknown|name unknown|StatusCode: 404/i.test(said)) {
    return new PaddockError("image_not_found", `image ${name} not found; check its name and tag`);
  }
  if (/unauthorized|authentication required|resource is denied|invalid username/i.test(said)) {
    return hasLogin
      ? new PaddockError("permission_denied", `${reference.registry} refused the login, or has no image ${name} for it`)
      : new PaddockError(
          "image_not_found",
          `image ${name} not found, or it is private; check its name, or give a login`,
        );
  }
  return new PaddockError(said.includes("no space left") ? "disk_full" : "pull_failed", `cannot pull ${name}: ${said}`);
}
