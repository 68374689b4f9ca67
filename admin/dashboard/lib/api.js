// The API client. The base URL is relative to the page, so any mount path works.

const baseURL = `${location.origin}${location.pathname}api/v1/`;

// The server's token stays in this tab, and never enters a URL or a cookie.
const tokenKey = `later-token ${location.pathname}`;
export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;
export const clearToken = () => sessionStorage.removeItem(tokenKey);

export function setToken(token) {
  // A header value is a byte string, so store the UTF-8 bytes.
  sessionStorage.setItem(tokenKey, String.fromCharCode(...new TextEncoder().encode(token.trim())));
}

export const apiGet = (name, query) => sendRequest("GET", name, query);
export const apiPost = (name, query, body) => sendRequest("POST", name, query, body);

// encodeQuery omits empty values.
export const encodeQuery = (query = {}) => new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();

async function sendRequest(method, name, query, body) {
  const headers = {};
  if (hasToken()) headers["Later-Token"] = sessionStorage.getItem(tokenKey);
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(`${baseURL}${name}?${encodeQuery(query)}`, {
    method, headers, body: JSON.stringify(body), redirect: "manual", signal: AbortSignal.timeout(30_000),
  }).catch(() => {
    throw new Error(method === "GET" ? "The server does not answer." : "The server did not answer, and may or may not have done it.");
  });

  const responseBody = await response.json().catch(() => null);
  if (response.ok && responseBody) return responseBody;
  throw Object.assign(new Error(responseBody?.detail ?? `The server answered ${response.status || "with a redirect"}. Reload the page if you need to sign in again.`), {
    code: responseBody?.code,
    requiresToken: response.headers.get("WWW-Authenticate") === "Later-Token",
  });
}
