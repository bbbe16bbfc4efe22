package jsonapi

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/runnerkit/runnerkit/providers/internal/transport"
)

// Resource is an object of the API. A holds only the attributes that are used, and
// has times as text, so that an odd one cannot fail a whole list.
type Resource[A any] struct {
	ID            string                  `json:"id,omitempty"`
	Type          string                  `json:"type"`
	Attributes    A                       `json:"attributes"`
	Relationships map[string]relationship `json:"relationships,omitempty"`

	included map[identifier]Resource[Summary]
	// skew is how far this host's clock is ahead of the service's.
	skew time.Duration
}

// Summary is what is read of a related resource. It is empty unless that was included.
type Summary struct{ Name, Status string }

type identifier struct{ ID, Type string }

// relationship is empty unless it leads to one resource.
type relationship identifier

func (r *relationship) UnmarshalJSON(text []byte) error {
	var toOne struct{ Data identifier }
	_ = json.Unmarshal(text, &toOne) // A list leaves it empty.
	*r = relationship(toOne.Data)
	return nil
}

// Related returns the resource that a relationship leads to. Its ID is empty if there is none.
func (r Resource[A]) Related(name string) Resource[Summary] {
	id := identifier(r.Relationships[name])
	related := r.included[id]
	related.ID, related.included = id.ID, r.included
	return related
}

// LocalTime returns one of r's timestamps by this host's clock, or zero if it cannot be read.
func (r Resource[A]) LocalTime(text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Time{}
	}
	return at.Add(r.skew)
}

type document[D any] struct {
	Data     *D
	Included []Resource[Summary]
	Meta     struct {
		Pagination *struct {
			Next int `json:"next-page"`
		}
	}
}

func decode[D any](c *Client, resp *http.Response, body []byte) (document[D], error) {
	var d document[D]
	if json.Unmarshal(body, &d) != nil || d.Data == nil {
		return d, c.foreign(resp, "it holds no data of the expected form")
	}
	return d, nil
}

// link checks that resources are of a kind, and joins them to those that were included.
func link[A any](c *Client, resp *http.Response, kind string, resources []Resource[A], included []Resource[Summary]) error {
	index, skew := make(map[identifier]Resource[Summary], len(included)), transport.Skew(resp)
	for _, r := range included {
		if r.ID == "" {
			return c.foreign(resp, "it includes something without an ID")
		}
		index[identifier{r.ID, r.Type}] = r
	}
	for i := range resources {
		if resources[i].Type != kind {
			return c.foreign(resp, "it holds something other than "+kind)
		}
		resources[i].included, resources[i].skew = index, skew
	}
	return nil
}

// Read returns one resource of a kind.
func Read[A any](ctx context.Context, c *Client, kind string, r Request) (Resource[A], error) {
	return exchange[A](ctx, c, http.MethodGet, kind, r, nil)
}

// Create makes a resource of a kind, and returns it as the service has it.
func Create[A any](ctx context.Context, c *Client, kind string, r Request, attributes A) (Resource[A], error) {
	payload, err := json.Marshal(map[string]Resource[A]{"data": {Type: kind, Attributes: attributes}})
	if err != nil {
		return Resource[A]{}, err
	}
	return exchange[A](ctx, c, http.MethodPost, kind, r, payload)
}

func exchange[A any](ctx context.Context, c *Client, method, kind string, r Request, payload []byte) (Resource[A], error) {
	resp, body, err := c.send(ctx, method, r, payload)
	if err != nil {
		return Resource[A]{}, err
	}
	d, err := decode[Resource[A]](c, resp, body)
	if err != nil {
		return Resource[A]{}, err
	}
	one := []Resource[A]{*d.Data}
	if err := link(c, resp, kind, one, d.Included); err != nil {
		return Resource[A]{}, err
	}
	return one[0], nil
}
