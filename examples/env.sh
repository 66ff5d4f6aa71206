# shellcheck shell=bash
# Gives each address that the examples use a default, which matches compose.yaml. Source it in every terminal.
export JOINERY_LISTEN=${JOINERY_LISTEN:-127.0.0.1:8080} REPLICA_LISTEN=${REPLICA_LISTEN:-127.0.0.1:8081}
export SOCKET_HOST=${SOCKET_HOST:-127.0.0.1} SOCKET_PORT=${SOCKET_PORT:-9999}
export REDIS_URL=${REDIS_URL:-redis://127.0.0.1:6379}
export KAFKA_BROKERS=${KAFKA_BROKERS:-127.0.0.1:9092} TOPIC_PREFIX=${TOPIC_PREFIX:-store}
export GENERATORS=${GENERATORS:-${XDG_CACHE_HOME:-$HOME/.cache}/joinery/generators}

export SHOP_HOST=${SHOP_HOST:-127.0.0.1} SHOP_PORT=${SHOP_PORT:-3306} SHOP_DATABASE=${SHOP_DATABASE:-shop}
export SHOP_URL=jdbc:mysql://$SHOP_HOST:$SHOP_PORT/$SHOP_DATABASE
export SHOP_USER=${SHOP_USER:-reader} JOINERY_SECRET_DB=${JOINERY_SECRET_DB:-reader-example}
export SHOP_OWNER=${SHOP_OWNER:-owner} SHOP_OWNER_PASSWORD=${SHOP_OWNER_PASSWORD:-owner-example}

# Runs SQL in the database as its owner, with whichever client is installed.
shop_sql() {
	"$(command -v mariadb || echo mysql)" \
		--defaults-file=<(printf '[client]\npassword="%s"\n' "$SHOP_OWNER_PASSWORD") \
		--protocol=tcp --host="$SHOP_HOST" --port="$SHOP_PORT" --user="$SHOP_OWNER" "$SHOP_DATABASE" --execute="$1"
}
