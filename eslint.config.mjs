// For scripts/eslint, which keeps the packages in the cache and names them in NODE_PATH.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const globals = require("globals");

export default [
  { ignores: ["build/"] },
  require("@eslint/js").configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "max-len": ["error", 100],
      "no-eval": "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      // What a server sends must stay text.
      "no-restricted-properties": ["error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }))],
    },
  },
  { files: ["proxy/web/page/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.nodeBuiltin } },
];
