"""Posts orders to the shop example, with a client generated from its /v1/openapi.json."""

import os
import sys

from shop import ApiClient, ApiException, Configuration, Order, PipelineApi, Problem


def post(api: PipelineApi) -> None:
    orders = [Order(order_id=9007199254740993, user_id=1, amount=12.5), Order(order_id=2, user_id=2, amount=5.25)]
    for change in api.post_to_orders_returning_enriched(orders).changes or []:
        print(change.op.value, change.row.order_id, change.row.user_name, change.row.amount)


def page(api: PipelineApi) -> None:
    after: str | None = None
    while True:
        users = api.read_users(limit=3, after=after)
        print("page:", *(user.user_name for user in users.rows))
        if (after := users.next) is None:
            return


def post_badly(api: PipelineApi) -> None:
    try:
        api.post_to_orders([Order(order_id=3, user_id=1, amount=123456789012)])
    except ApiException as error:
        problem = Problem.model_validate_json(error.body or "")
        print("refused:", problem.status, problem.code, problem.var_field)


def main() -> None:
    api = PipelineApi(ApiClient(Configuration(host=sys.argv[1], access_token=os.environ.get("JOINERY_TOKEN"))))
    post(api)
    page(api)
    post_badly(api)


if __name__ == "__main__":
    main()
