import javascript from "@eslint/js";
import globals from "globals";

export default [javascript.configs.recommended, { languageOptions: { globals: globals.node } }];
