package jsonapi

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"github.com/runnerkit/runnerkit/runner"
)

const (
	// PageSize is the number of entries that are asked for in one page.
	PageSize = 100
	// maxPages ends a list that a faulty server never would.
	maxPages = 1000
)

// Page returns one page of a list of a kind, and the number of the next, which is zero after the last.
func Page[A any](ctx context.Context, c *Client, kind string, r Request, number int) (resources []Resource[A], next int, err error) {
	query := url.Values{"page[number]": {strconv.Itoa(number)}, "page[size]": {strconv.Itoa(PageSize)}}
	maps.Copy(query, r.Query)
	r.Query = query
	resp, body, err := c.send(ctx, http.MethodGet, r, nil)
	if err != nil {
		return nil, 0, err
	}
	d, err := decode[[]Resource[A]](c, resp, body)
	if err != nil {
		return nil, 0, err
	}
	if d.Meta.Pagination != nil {
		next = d.Meta.Pagination.Next
	} else if c.AlwaysPaged {
		return nil, 0, c.foreign(resp, "it does not say whether more pages follow")
	}
	return *d.Data, next, link(c, resp, kind, *d.Data, d.Included)
}

// List returns every page of a list of a kind, or fails. A resource that moves to
// the next page meanwhile is returned once.
func List[A any](ctx context.Context, c *Client, kind string, r Request) ([]Resource[A], error) {
	var all []Resource[A]
	seen := map[string]bool{}
	for number := 1; number <= maxPages; number++ {
		if number > 1 && r.Pace != nil {
			if err := r.Pace(ctx); err != nil {
				return nil, err
			}
		}
		page, next, err := Page[A](ctx, c, kind, r, number)
		if err != nil {
			return nil, err
		}
		for _, resource := range page {
			if !seen[resource.ID] {
				all, seen[resource.ID] = append(all, resource), true
			}
		}
		if next == 0 {
			return all, nil
		} else if next != number+1 {
			break
		}
	}
	return nil, &runner.Error{Kind: runner.ErrTemporary, Err: fmt.Errorf("GET %s: the pages are out of order, or over %d", r.Path, maxPages)}
}
