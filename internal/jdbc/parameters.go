package jdbc

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/joinery/joinery/internal/problem"
)

var usedParameters = []string{
	"user", "password", "connectTimeout", "socketTimeout", "sessionVariables", "createDatabaseIfNotExist",
	"sslMode", "useSSL", "requireSSL", "verifyServerCertificate", "trustServerCertificate", "disableSslHostnameVerification",
	"serverSslCert", "sslCa", "tlsVersions", "enabledTLSProtocols", "enabledSslProtocolSuites",
}

// ignoredParameters are those of MySQL's and MariaDB's Java drivers that cannot change which server answers, or its rows.
var ignoredParameters = strings.Fields(
	// Joinery fixes the character set, the zone, the transaction mode and the mapping of types.
	`useUnicode characterEncoding characterSetResults connectionCollation clobCharacterEncoding passwordCharacterEncoding
	customCharsetMapping detectCustomCollations useOldUTF8Behavior useJvmCharsetConverters charset encoding
	serverTimezone connectionTimeZone timezone useTimezone forceConnectionTimeZoneToSession preserveInstants cacheDefaultTimeZone
	useLegacyDatetimeCode useJDBCCompliantTimezoneShift useSSPSCompatibleTimezoneShift useGmtMillisForDatetimes
	noTimezoneConversionForTimeType noTimezoneConversionForDateType dynamicCalendars useFastDateParsing useFastIntParsing
	zeroDateTimeBehavior noDatetimeStringSync sendFractionalSeconds sendFractionalSecondsForTime useFractionalSeconds
	treatUtilDateAsTimestamp treatMysqlDatetimeAsTimestamp oldModeNoPrecisionTimestamp tinyInt1isBit transformedBitIsBoolean
	yearIsDateType blobsAreStrings functionsNeverReturnBlobs emptyStringsConvertToZero padCharsWithSpace allowNanAndInf
	jdbcCompliantTruncation uuidAsString geometryDefaultType autocommit transactionIsolation relaxAutoCommit ` +
		// Joinery never loads a local file, deserializes an object or sends several statements at once.
		`allowLoadLocalInfile allowLocalInfile allowLoadLocalInfileInPath allowUrlInLocalInfile autoDeserialize allowMultiQueries ` +
		// It has its own pool, retries and way to log in.
		`autoReconnect autoReconnectForPools failOverReadOnly maxReconnects initialTimeout reconnectAtTxEnd retriesAllDown
	secondsBeforeRetrySource secondsBeforeRetryMaster queriesBeforeRetrySource queriesBeforeRetryMaster roundRobinLoadBalance
	loadBalanceStrategy ha.loadBalanceStrategy loadBalanceBlocklistTimeout loadBalanceBlacklistTimeout loadBalancePingTimeout
	allowSourceDownConnections allowMasterDownConnections allowReplicaDownConnections allowSlaveDownConnections
	readFromSourceWhenNoReplicas readFromMasterWhenNoSlaves transactionReplay transactionReplaySize assureReadOnly
	pool poolName maxPoolSize minPoolSize maxIdleTime poolValidMinDelay registerJmxPool useResetConnection staticGlobal
	rollbackOnPooledClose pinGlobalTxToPhysicalConnection interactiveClient disconnectOnExpiredPasswords allowPublicKeyRetrieval
	defaultAuthenticationPlugin authenticationPlugins fallbackToSystemKeyStore fallbackToSystemTrustStore
	tlsCiphersuites enabledSSLCipherSuites connectionAttributes permitMysqlScheme permitRedirect ` +
		// These tune statements, results and sockets.
		`rewriteBatchedStatements continueBatchOnError useBulkStmts useBulkStmtsForInserts useBatchMultiSend useBatchMultiSendNumber
	usePipelineAuth disablePipeline useCursorFetch defaultFetchSize useServerPrepStmts cachePrepStmts prepStmtCacheSize
	prepStmtCacheSqlLimit cacheCallableStmts callableStmtCacheSize cacheResultSetMetadata metadataCacheSize
	cacheServerConfiguration emulateUnsupportedPstmts emulateLocators locatorFetchBufferSize blobSendChunkSize maxAllowedPacket
	largeRowSizeThreshold clobberStreamingResults netTimeoutForStreamingResults enableQueryTimeouts queryTimeoutKillsConnection
	useLocalSessionState useLocalTransactionState trackSessionState elideSetAutoCommits alwaysSendSetIsolation
	readOnlyPropagatesToServer useAffectedRows compensateOnDuplicateKeyUpdateCounts dontCheckOnDuplicateKeyUpdateInSQL
	returnMultiValuesGeneratedIds dontTrackOpenResources holdResultsOpenOverStatementClose autoClosePStmtStreams
	enableEscapeProcessing processEscapeCodesForPrepStmts useStreamLengthsInPrepStmts strictUpdates ignoreNonTxTables
	permitNoResults scrollTolerantForwardOnly pedantic paranoid useConfigs useCompression useReadAheadInput useUnbufferedInput
	tcpKeepAlive tcpKeepIdle tcpKeepCount tcpKeepInterval tcpNoDelay tcpRcvBuf tcpSndBuf tcpTrafficClass tcpAbortiveClose ` +
		// These shape JDBC's metadata.
		`useInformationSchema nullCatalogMeansCurrent nullDatabaseMeansCurrent nullNamePatternMatchesAll databaseTerm useCatalogTerm
	useOldAliasMetadataBehavior useColumnNamesInFindColumn useMysqlMetadata blankTableNameMeta generateSimpleParameterMetadata
	noAccessToProcedureBodies getProceduresReturnsFunctions useHostsInPrivileges remarks remarksReporting ` +
		// These log and trace.
		`logger log profileSQL logSlowQueries slowQueryThresholdMillis slowQueryThresholdNanos autoSlowLog explainSlowQueries
	maxQuerySizeToLog gatherPerfMetrics reportMetricsIntervalMillis maintainTimeStats useNanosForElapsedTime useUsageAdvisor
	resultSetSizeThreshold traceProtocol enablePacketDebug logXaCommands dumpQueriesOnException useOnlyServerErrorMessages
	includeInnodbStatusInDeadlockExceptions includeThreadDumpInDeadlockExceptions includeThreadNamesAsStatementComment
	openTelemetry profilerEventHandler queryInterceptors statementInterceptors exceptionInterceptors connectionLifecycleInterceptors`)

// zoneParameters are the ignored ones with which a Java program would choose a zone.
var zoneParameters = []string{"serverTimezone", "connectionTimeZone", "timezone", "sessionVariables=time_zone"}

// parameterHints say what to do in place of a parameter that Joinery cannot honour. Their keys are in lower case.
var parameterHints = map[string]string{
	"trustcertificatekeystoreurl": caHint, "trustcertificatekeystorepassword": caHint, "trustcertificatekeystoretype": caHint,
	"truststore": caHint, "truststorepassword": caHint, "truststoretype": caHint,
	"serverrsapublickeyfile": "; to make sure of the server, use sslMode=VERIFY_IDENTITY",
	"initsql":                "; set variables with sessionVariables",
	"maxrows":                "; limit the rows in 'query'",
}

const caHint = "; export the certificates as a PEM file, and name that in sslCa"

// parameters holds a URL's parameters under their proper spelling, and the last fault in them.
type parameters struct {
	values map[string]string
	err    error
}

func parseParameters(query string) (given *parameters, ignored []string, err error) {
	// To a Java driver a semicolon is an ordinary character, which Go would refuse.
	values, err := url.ParseQuery(strings.ReplaceAll(query, ";", "%3B"))
	if err != nil {
		return nil, nil, errURLForm
	}
	given = &parameters{values: map[string]string{}}
	known := slices.Concat(usedParameters, ignoredParameters)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		last := values[name][len(values[name])-1]
		switch i := slices.IndexFunc(known, func(k string) bool { return strings.EqualFold(k, name) }); {
		case i >= 0 && known[i] != "password" && known[i] != "sessionVariables" && strings.Contains(last, ";"):
			return nil, nil, fmt.Errorf("has a semicolon after %s; separate parameters with &", known[i])
		case i >= len(usedParameters):
			ignored = append(ignored, known[i])
		case i >= 0:
			given.values[known[i]] = last
		case strings.Contains(strings.ToLower(query), "password=") && parameterHints[strings.ToLower(name)] == "":
			// The name may be the tail of a password that holds an ampersand.
			return nil, nil, errors.New("has an unknown parameter; move the password to option 'password' to see which")
		default:
			hint := cmp.Or(parameterHints[strings.ToLower(name)], string(problem.Suggest(name, known)))
			return nil, nil, fmt.Errorf("has the unsupported parameter %s%s", name, hint)
		}
	}
	return given, ignored, nil
}

// sslMode reads the older parameters as the driver that the URL names does.
func (p *parameters) sslMode(hasCA, mariaDB bool) sslMode {
	if text, set := p.values["sslMode"]; set {
		mode, ok := sslModes[strings.ToLower(text)]
		if !ok {
			p.err = errors.New("must have an sslMode of DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY")
		} else if hasCA && mode != sslVerifyCA && mode != sslVerifyIdentity {
			p.err = fmt.Errorf("names a CA file, which sslMode %s would not check; use VERIFY_CA or VERIFY_IDENTITY", mode)
		}
		return mode
	}
	mariaDBVerifies := mariaDB && p.flag("useSSL", false) && !p.flag("trustServerCertificate", false)
	switch {
	case !p.flag("useSSL", true):
		return sslDisabled
	case mariaDBVerifies && !p.flag("disableSslHostnameVerification", false):
		return sslVerifyIdentity
	case mariaDBVerifies || hasCA || p.flag("verifyServerCertificate", false) || !p.flag("trustServerCertificate", true):
		return sslVerifyCA
	case p.flag("useSSL", false) || p.flag("requireSSL", false):
		return sslRequired
	default:
		return sslPreferred
	}
}

// tlsVersions returns the oldest and newest version allowed, or zeros for any. Those before 1.2 are never used.
func (p *parameters) tlsVersions() (oldest, newest uint16) {
	list := strings.ToLower(cmp.Or(p.values["tlsVersions"], p.values["enabledTLSProtocols"], p.values["enabledSslProtocolSuites"]))
	if list == "" {
		return 0, 0
	}
	oldest, newest = tls.VersionTLS13, tls.VersionTLS12
	if strings.Contains(list, "tlsv1.2") {
		oldest = tls.VersionTLS12
	}
	if strings.Contains(list, "tlsv1.3") {
		newest = tls.VersionTLS13
	}
	if oldest > newest {
		p.err = errors.New("must have TLSv1.2 or TLSv1.3 among its TLS versions")
	}
	return oldest, newest
}

// flag takes a parameter with no value for true, as MariaDB's driver does.
func (p *parameters) flag(name string, fallback bool) bool {
	text, set := p.values[name]
	if !set {
		return fallback
	}
	switch strings.ToLower(text) {
	case "true", "t", "yes", "1", "":
		return true
	case "false", "f", "no", "0":
		return false
	}
	p.err = fmt.Errorf("must have %s as true or false", name)
	return fallback
}

// millis reads a timeout. JDBC's 0 for "none" gives the default, since a scan must not hang for ever.
func (p *parameters) millis(name string, fallback time.Duration) time.Duration {
	n, err := strconv.ParseUint(cmp.Or(p.values[name], "0"), 10, 31)
	if err != nil {
		p.err = fmt.Errorf("must have %s as a whole number of milliseconds", name)
	}
	return cmp.Or(time.Duration(n)*time.Millisecond, fallback)
}

var (
	// passedVariables may be set by a URL. None can hide a row from a scan, or keep a write out of the binlog.
	passedVariables = strings.Fields(`sql_mode foreign_key_checks wait_timeout interactive_timeout net_read_timeout
		innodb_lock_wait_timeout innodb_strict_mode max_execution_time max_statement_time long_query_time optimizer_switch
		optimizer_search_depth sort_buffer_size join_buffer_size tmp_table_size max_heap_table_size max_sort_length
		div_precision_increment lc_time_names default_week_format block_encryption_mode cte_max_recursion_depth
		max_recursive_iterations default_storage_engine storage_engine sql_require_primary_key explicit_defaults_for_timestamp
		information_schema_stats_expiry wsrep_sync_wait aurora_replica_read_consistency`)
	// fixedVariables are those that Joinery's sessions decide for themselves.
	fixedVariables = strings.Fields(`time_zone autocommit transaction_isolation tx_isolation transaction_read_only tx_read_only
		character_set_client character_set_connection character_set_results collation_connection group_concat_max_len
		net_write_timeout lock_wait_timeout sql_select_limit sql_big_selects sql_safe_updates`)

	// A value is a word, a number or quoted text, so that it cannot be read as any other SQL.
	variableAssignment = regexp.MustCompile(
		`(?i)^\s*(?:@@session\.|@@|session\s+)?(@?\w+)\s*=\s*(-?[\w.]+|'[^'\\\x00-\x1f]*'|"[^'"\\\x00-\x1f]*")\s*(?:[,;]|$)`)
)

// parseVariables reads a URL's sessionVariables. It returns those to set as lines of NAME=VALUE.
func parseVariables(text string) (lines string, ignored []string, err error) {
	for strings.TrimSpace(text) != "" {
		match := variableAssignment.FindStringSubmatch(text)
		if match == nil {
			return "", nil, errors.New("must have sessionVariables as NAME=VALUE,NAME=VALUE, where a value is a number, a word or quoted text")
		}
		text = text[len(match[0]):]
		name, value := strings.ToLower(match[1]), match[2]
		if value[0] == '"' {
			value = "'" + value[1:len(value)-1] + "'"
		}
		switch {
		case name[0] == '@' || slices.Contains(passedVariables, name):
			lines += name + "=" + value + "\n"
		case slices.Contains(fixedVariables, name):
			ignored = append(ignored, "sessionVariables="+name)
		default:
			return "", nil, fmt.Errorf("sets the unsupported variable %s in sessionVariables%s", name, problem.Suggest(name, passedVariables))
		}
	}
	return lines, ignored, nil
}

// driverVariables gives the variables in the form that the driver sets when it connects.
func (at Endpoint) driverVariables() map[string]string {
	variables := map[string]string{}
	for line := range strings.Lines(at.Variables) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		variables[name] = value
	}
	return variables
}
