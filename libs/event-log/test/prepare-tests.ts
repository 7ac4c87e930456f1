// Installs PgBouncer, which is neither started nor enabled.
import { findProgram, installPackages } from "../../../infra/local/src/setup/index.ts";

await installPackages({ pgbouncer: () => findProgram("pgbouncer") }, console.error);
