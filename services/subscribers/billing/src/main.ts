import { runSubscriber, type View } from "#subscriber";

const view: View = { version: 0, tables: [], schema: "", apply: async () => {} };

await runSubscriber({ name: "billing", settings: {}, view }, () => ({ routes() {} }));
