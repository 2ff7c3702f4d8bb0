// `import` gets the CommonJS module's own objects, so both share one default runtime and one set of
// classes.
import statesandbox from "./index.js";

export * from "./index.js";
export default statesandbox;
