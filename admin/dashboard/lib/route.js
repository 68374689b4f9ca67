// The route is in the URL fragment, such as #/queue?name=mail, so the server needs no routes for pages.

import { encodeQuery } from "./api.js";

export function getCurrentRoute() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

export const buildPageURL = (page, params) => `#/${page}?${encodeQuery(params)}`.replace(/\?$/, "");
export const buildQueueURL = (name, params) => buildPageURL("queue", { name, ...params });
export const buildJobURL = (id) => buildPageURL("job", { id });

// requestRedraw renders the current data again; requestReload fetches it first.
export const requestRedraw = () => dispatchEvent(new Event("redraw"));
export const requestReload = () => dispatchEvent(new Event("reload"));

export function navigateTo(href) {
  if (href === location.hash) requestReload();
  else location.hash = href;
}
