import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["web/page/vendor/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  { files: ["web/tests/**"], languageOptions: { globals: globals.node } },
  { files: ["src/web/**"], languageOptions: { sourceType: "script" } },
];
