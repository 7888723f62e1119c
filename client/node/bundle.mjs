// Writes dist/index.js: one CommonJS file, which `require` and `import` share, so that a process
// has one copy of each error class. pbf goes inside it, since pbf is an ES module only.

import { readFileSync } from "node:fs";
import { buildSync } from "esbuild";

const pbfLicense = readFileSync("node_modules/pbf/LICENSE", "utf8");

buildSync({
  entryPoints: ["src/index.ts"],
  outfile: "dist/index.js",
  bundle: true,
  platform: "node",
  target: "node20.5",
  external: ["@grpc/grpc-js"],
  footer: { js: `/* This file includes pbf, under this licence:\n\n${pbfLicense}*/` },
});
