import { copySuite } from "./files/copy.ts";
import { fileCallsSuite } from "./files/file-calls.ts";
import { historiesSuite } from "./files/histories.ts";
import { mcpSuite } from "./files/mcp.ts";
import { transfersSuite } from "./files/transfers.ts";
import { SCALE } from "./inspect.ts";
import { startPaddock } from "./start-paddock.ts";

describe("an agent's work on files", function () {
  this.timeout(400_000 * SCALE);
  const shared = { paddock: undefined, sandbox: undefined };
  before(async () => {
    shared.paddock = await startPaddock();
    shared.sandbox = await shared.paddock.client.create();
  });
  after(() => shared.paddock?.stop());

  describe("the file calls", () => fileCallsSuite(shared));
  describe("paddock cp", () => copySuite(shared));
  describe("paddock mcp", () => mcpSuite(shared));
  describe("across a stop, a rollback and a fork", () => historiesSuite(shared));
  describe("transfers", () => transfersSuite(shared));
});
