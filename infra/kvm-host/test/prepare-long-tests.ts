import "../src/prepare.ts";
