// Builds an OpenTelemetry Collector with only the parts that the test uses, and installs Compose.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { condaCreate } from "#testbed";
import { findProgram } from "../../infra/local/src/setup/index.ts";
import { COLLECTOR, COLLECTOR_DIR, COLLECTOR_VERSION, COMPOSE, COMPOSE_DIR } from "./programs.ts";

const CORE = "go.opentelemetry.io/collector";
const CONTRIB = "github.com/open-telemetry/opentelemetry-collector-contrib";
const modules = (...paths: string[]) => paths.map((path) => ({ gomod: `${path} v${COLLECTOR_VERSION}` }));

const go = findProgram("go");
if (go && !existsSync(COLLECTOR)) {
  const manifest = {
    dist: { name: "otelcol", output_path: COLLECTOR_DIR, go },
    receivers: modules(`${CORE}/receiver/otlpreceiver`),
    processors: modules(`${CORE}/processor/memorylimiterprocessor`, `${CORE}/processor/batchprocessor`),
    exporters: modules(`${CORE}/exporter/otlphttpexporter`, `${CONTRIB}/exporter/fileexporter`),
  };
  mkdirSync(COLLECTOR_DIR, { recursive: true });
  writeFileSync(join(COLLECTOR_DIR, "manifest.yaml"), JSON.stringify(manifest));
  // Debian 12's Go is too old for it. The test is then skipped, and says so.
  const builder = `${CORE}/cmd/builder@v${COLLECTOR_VERSION}`;
  const unoptimised = "--gcflags=all=-N -l -dwarf=false";
  spawnSync(go, ["run", builder, "--config", "manifest.yaml", unoptimised], { cwd: COLLECTOR_DIR, stdio: "inherit" });
}
if (findProgram("micromamba") && !existsSync(COMPOSE)) {
  const [program, ...args] = condaCreate(COMPOSE_DIR, "docker-compose");
  execFileSync(program, args, { stdio: "inherit" });
}
