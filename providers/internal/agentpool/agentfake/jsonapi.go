package agentfake

import (
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	// MediaType is that of JSON:API.
	MediaType = "application/vnd.api+json"

	maxBody         = 1 << 20
	defaultPageSize = 20
	maxPageSize     = 100
)

// Object is a JSON object.
type Object = map[string]any

// Resource is a JSON:API resource.
type Resource struct {
	ID            string `json:"id"`
	Type          string `json:"type"`
	Attributes    Object `json:"attributes,omitempty"`
	Relationships Object `json:"relationships,omitempty"`
}

// Document is the body of a success. Data is a [Resource] or a list of them.
type Document struct {
	Data     any        `json:"data"`
	Included []Resource `json:"included,omitempty"`
	Meta     Object     `json:"meta,omitempty"`
}

// Include adds a resource to d, unless it is there.
func (d *Document) Include(resource Resource) {
	if !slices.ContainsFunc(d.Included, func(r Resource) bool { return r.ID == resource.ID }) {
		d.Included = append(d.Included, resource)
	}
}

// ToOne returns a relationship, which is null for an empty id.
func ToOne(kind, id string) Object {
	if id == "" {
		return Object{"data": nil}
	}
	return Object{"data": Resource{ID: id, Type: kind}}
}

// ToMany returns a relationship to a list.
func ToMany(kind string, ids []string) Object {
	data := []Resource{}
	for _, id := range ids {
		data = append(data, Resource{ID: id, Type: kind})
	}
	return Object{"data": data}
}

// Write sends body as JSON:API.
func Write(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", MediaType)
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

// WriteError sends an error. detail may be empty.
func WriteError(w http.ResponseWriter, status int, detail string) {
	entry := Object{"status": strconv.Itoa(status), "title": strings.ToLower(http.StatusText(status))}
	if detail != "" {
		entry["detail"] = detail
	}
	Write(w, status, Object{"errors": []Object{entry}})
}

// Found serves the object whose ID is the path's wildcard "id", or else calls missing.
func Found[T any](find func(id string) *T, handle func(http.ResponseWriter, *http.Request, *T), missing http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if object := find(r.PathValue("id")); object != nil {
			handle(w, r, object)
		} else {
			missing(w, r)
		}
	}
}

// CheckQuery refuses a request with a parameter that is not allowed, and returns false.
func CheckQuery(w http.ResponseWriter, r *http.Request, allowed []string) bool {
	for name := range r.URL.Query() {
		if !slices.Contains(allowed, name) {
			WriteError(w, http.StatusBadRequest, fmt.Sprintf("unknown parameter %q", name))
			return false
		}
	}
	return true
}

// Values returns the comma-separated values of a parameter. If allowed is not
// nil and lacks one, it refuses the request and returns false.
func Values(w http.ResponseWriter, r *http.Request, name string, allowed []string) ([]string, bool) {
	values := strings.FieldsFunc(r.URL.Query().Get(name), func(r rune) bool { return r == ',' })
	for _, value := range values {
		if allowed != nil && !slices.Contains(allowed, value) {
			WriteError(w, http.StatusBadRequest, fmt.Sprintf("Invalid %s parameter: %q", name, value))
			return nil, false
		}
	}
	return values, true
}

// Passes reports whether value is among those of a filter, or there are none.
func Passes(filter []string, value string) bool {
	return len(filter) == 0 || slices.Contains(filter, value)
}

// ReadResource returns the resource in r's body, which must be of one of kinds,
// or refuses the request and returns false.
func ReadResource(w http.ResponseWriter, r *http.Request, kinds ...string) (Resource, bool) {
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != MediaType {
		WriteError(w, http.StatusUnsupportedMediaType, "the content type must be "+MediaType)
		return Resource{}, false
	}
	var body struct{ Data Resource }
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&body); err != nil || !slices.Contains(kinds, body.Data.Type) {
		WriteError(w, http.StatusUnprocessableEntity, "the body must hold a resource of type "+kinds[0])
		return Resource{}, false
	}
	return body.Data, true
}

// WritePage sends the page of items that r asks for, with or without the totals.
// render may add to the document's included resources.
func WritePage[T any](w http.ResponseWriter, r *http.Request, items []T, totals bool, render func(T, *Document) Resource) {
	number, size := parameter(r, "page[number]", 1), min(parameter(r, "page[size]", defaultPageSize), maxPageSize)
	if number < 1 || size < 1 {
		WriteError(w, http.StatusBadRequest, "a page's number and size must be positive")
		return
	}
	pages := max(1, (len(items)+size-1)/size)
	pagination := Object{"current-page": number, "page-size": size, "prev-page": nil, "next-page": nil}
	if number > 1 {
		pagination["prev-page"] = number - 1
	}
	if number < pages {
		pagination["next-page"] = number + 1
	}
	if totals {
		pagination["total-pages"], pagination["total-count"] = pages, len(items)
	}
	document, data := Document{Meta: Object{"pagination": pagination}}, []Resource{}
	if number <= pages {
		for _, item := range items[(number-1)*size : min(number*size, len(items))] {
			data = append(data, render(item, &document))
		}
	}
	document.Data = data
	Write(w, http.StatusOK, document)
}

// parameter returns 0 for a value that is no number.
func parameter(r *http.Request, name string, fallback int) int {
	if !r.URL.Query().Has(name) {
		return fallback
	}
	value, _ := strconv.Atoi(r.URL.Query().Get(name))
	return value
}

// Reader returns the handler that sends one object.
func Reader[T any](render func(*T, *Document) Resource) func(http.ResponseWriter, *http.Request, *T) {
	return func(w http.ResponseWriter, _ *http.Request, object *T) {
		Write(w, http.StatusOK, Document{Data: render(object, nil)})
	}
}
