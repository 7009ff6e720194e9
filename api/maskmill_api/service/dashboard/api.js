// Calls to the service. The token is sent as a header and never as a cookie, so no other site can borrow it.

export const token = {
  get: () => localStorage.getItem("maskmill-token"),
  set: (value) => (value ? localStorage.setItem("maskmill-token", value) : localStorage.removeItem("maskmill-token")),
};

export async function request(path, { json, headers = {}, ...options } = {}) {
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  if (json) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { headers, body: json && JSON.stringify(json), ...options }).catch(() => {
    throw new Error("The service does not answer.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The service answers ${response.status}.` }));
  throw Object.assign(new Error(problem.detail), { status: response.status, errors: problem.errors });
}

export const api = async (path, options) => (await request(`v1/${path}`, options)).json();

// The service's table of job kinds, by name. Each entry also has the schemas of its spec and of a job's labels.
async function jobKinds() {
  const { schemas } = (await (await request("openapi.json")).json()).components;
  const resolved = ($ref) => schemas[$ref.split("/").at(-1)];
  return Object.fromEntries(schemas.Job.properties.kind.enum.map((kindName) => {
    const submission = Object.values(schemas).find((schema) => schema.properties?.kind?.const === kindName);
    const { spec, name, priority } = submission.properties;
    return [kindName, { ...submission["x-kind"], spec: resolved(spec.$ref), labels: { name, priority } }];
  }));
}

export const KINDS = await jobKinds();

// Returns a function that gives the lines that have come since its last call.
export function tail(path) {
  let cursor = "0";
  return async () => {
    const items = [];
    for (let next = cursor; ; ) {
      const page = await api(`${path}?cursor=${next}`);
      items.push(...page.items);
      next = page.next_cursor;
      if (page.items.length < 1000) {
        cursor = next;
        return items;
      }
    }
  };
}
