import { runService } from "#service";
import { createBuilderApi } from "./builds/builder-api.ts";
import { clearBuildDir, takeBuilds } from "./builds/take-builds.ts";
import { builderSettings } from "./settings.ts";

await runService({ name: "template-builder", settings: builderSettings }, async ({ settings, log, signal, defer }) => {
  await clearBuildDir(settings.PADDOCK_BUILD_DIR);
  const api = createBuilderApi(settings.PADDOCK_URL, settings.PADDOCK_BUILDER_TOKEN);
  const taking = takeBuilds({ settings, api, log, signal });
  defer(() => taking);
});
