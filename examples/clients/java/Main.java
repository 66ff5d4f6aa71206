import java.math.BigDecimal;
import java.util.List;
import org.openapitools.client.ApiClient;
import org.openapitools.client.ApiException;
import org.openapitools.client.api.PipelineApi;
import org.openapitools.client.model.Enriched;
import org.openapitools.client.model.EnrichedChange;
import org.openapitools.client.model.Order;
import org.openapitools.client.model.Problem;
import org.openapitools.client.model.User;
import org.openapitools.client.model.UsersPage;

/** Posts orders to the shop example, with a client generated from its /v1/openapi.json. */
public class Main {
    public static void main(String[] args) throws Exception {
        ApiClient client = new ApiClient();
        client.updateBaseUri(args[0]);
        String token = System.getenv("JOINERY_TOKEN");
        if (token != null) {
            client.setRequestInterceptor(request -> request.header("Authorization", "Bearer " + token));
        }
        PipelineApi api = new PipelineApi(client);

        var post = PipelineApi.APIPostToOrdersReturningEnrichedRequest.newBuilder()
                .order(List.of(order(9007199254740993L, 1, "12.50"), order(2, 2, "5.25")));
        for (EnrichedChange change : api.postToOrdersReturningEnriched(post.build()).getChanges()) {
            Enriched row = change.getRow();
            System.out.println(change.getOp() + " " + row.getOrderId() + " " + row.getUserName() + " " + row.getAmount());
        }

        String after = null;
        do {
            UsersPage page = api.readUsers(PipelineApi.APIReadUsersRequest.newBuilder().limit(3).after(after).build());
            System.out.println("page: " + String.join(" ", page.getRows().stream().map(User::getUserName).toList()));
            after = page.getNext();
        } while (after != null);

        try {
            api.postToOrders(PipelineApi.APIPostToOrdersRequest.newBuilder().order(List.of(order(3, 1, "123456789012"))).build());
        } catch (ApiException error) {
            Problem problem = client.getObjectMapper().readValue(error.getResponseBody(), Problem.class);
            System.out.println("refused: " + problem.getStatus() + " " + problem.getCode() + " " + problem.getField());
        }
    }

    private static Order order(long id, int user, String amount) {
        return new Order().orderId(id).userId(user).amount(new BigDecimal(amount));
    }
}
