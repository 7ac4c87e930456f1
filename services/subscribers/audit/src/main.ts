import { runSubscriber, type View } from "#subscriber";

const view: View = { version: 0, tables: [], schema: "", apply: async () => {} };

await runSubscriber({ name: "audit", settings: {}, view }, () => ({ routes() {} }));
