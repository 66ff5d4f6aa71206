// This program posts orders to the shop example with api/client, and follows the totals.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/joinery/joinery/api/client"
)

type order struct {
	OrderID int64       `json:"order_id"`
	UserID  int         `json:"user_id"`
	Amount  json.Number `json:"amount"`
}

type cityTotal struct {
	City  string      `json:"city"`
	Total json.Number `json:"total"`
}

func main() {
	joinery, err := client.New(os.Args[len(os.Args)-1], client.WithToken(os.Getenv("JOINERY_TOKEN")))
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range []func(context.Context, *client.ClientWithResponses) error{post, page, postBadly, follow} {
		if err := step(context.Background(), joinery); err != nil {
			log.Fatal(err)
		}
	}
}

func post(ctx context.Context, joinery *client.ClientWithResponses) error {
	orders := []order{{9007199254740993, 1, "12.50"}, {2, 2, "5.25"}}
	reply, err := joinery.PostEventsReturningWithResponse(ctx, "orders", "enriched", nil, orders)
	if err != nil {
		return err
	}
	for _, change := range *reply.JSON200.Changes {
		fmt.Println(change.Op, change.Row["order_id"], change.Row["user_name"], change.Row["amount"])
	}
	return nil
}

func page(ctx context.Context, joinery *client.ClientWithResponses) error {
	for params := (client.GetTableRowsParams{Limit: new(3)}); ; {
		reply, err := joinery.GetTableRowsWithResponse(ctx, "users", &params)
		if err != nil {
			return err
		}
		names := []any{"page:"}
		for _, user := range reply.JSON200.Rows {
			names = append(names, user["user_name"])
		}
		fmt.Println(names...)
		params.After = reply.JSON200.Next
		if params.After == nil {
			return nil
		}
	}
}

func postBadly(ctx context.Context, joinery *client.ClientWithResponses) error {
	_, err := joinery.PostEventsWithResponse(ctx, "orders", nil, order{3, 1, "123456789012"})
	if problem, ok := errors.AsType[*client.Problem](err); ok && problem.Field != nil {
		fmt.Println("refused:", problem.Status, problem.Code, *problem.Field)
		return nil
	}
	return err
}

// follow prints the totals, posts an order, and prints them again once they have changed.
func follow(ctx context.Context, joinery *client.ClientWithResponses) error {
	var totals client.Fold[cityTotal]
	for update, err := range client.Subscribe[cityTotal](ctx, joinery, client.Subscription{View: "by_city"}) {
		if err := cmp.Or(err, totals.Apply(update)); err != nil {
			return err
		}
		fmt.Println("totals:", slices.SortedFunc(totals.Rows(), func(a, b cityTotal) int { return cmp.Compare(a.City, b.City) }))
		if !update.Reset {
			break
		}
		if _, err := joinery.PostEventsWithResponse(ctx, "orders", nil, order{4, 3, "1.00"}); err != nil {
			return err
		}
	}
	return nil
}
