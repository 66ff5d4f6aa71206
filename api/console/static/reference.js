// The API reference: Swagger UI over this server's OpenAPI document.

import { tokens } from "./api.js";
import { applyTheme } from "./theme.js";

const server = new URL(".", location.href).href;
const source = server + (new URLSearchParams(location.search).has("typed") ? "v1/openapi.json" : "openapi.yaml");

/** Makes "Try it out" call this server, whichever address the document names. */
const thisServer = {
  statePlugins: {
    spec: {
      wrapActions: {
        updateJsonSpec: (/** @type {(spec: object) => unknown} */ update) => (/** @type {object} */ spec) =>
          update({ ...spec, servers: [{ url: server.slice(0, -1) }] }),
      },
    },
  },
};

applyTheme();
Reflect.get(window, "SwaggerUIBundle")({
  dom_id: "#reference",
  url: source,
  plugins: [thisServer],
  deepLinking: true,
  validatorUrl: null,
  /** @param {{url: string, headers: Record<string, string>}} request */
  requestInterceptor(request) {
    if (request.url === source && tokens.main) request.headers.Authorization = `Bearer ${tokens.main}`;
    return request;
  },
});
