/*
 * Ways in which a driver sets a request's status. A comment "NAME: TEXT" marks the line that
 * decides status_NAME(), which returns the status, and gives the check.
 */
/* clang-format off */
#define apart __attribute__((noipa))

/* tests/drivers/step_shapes.c knows where the status is, and the name of complete(). */
struct wqe { long padding[8]; int status, state; unsigned length, opcode, key; int *user; int saved; };
int calls, user = 1;

apart void work(void) { calls++; }
apart void complete(struct wqe *wqe, int status) { wqe->saved = status; }

#define CASE(name, function, ...)				\
	struct wqe wqe_##name = { __VA_ARGS__ };		\
	int status_##name(void) { function(&wqe_##name); return wqe_##name.status ?: wqe_##name.saved; }

apart int find_key(struct wqe *wqe)
{
	if (wqe->key > 100) /* callee: wqe->key (101) > 100 */
		return -22;
	work();
	return 0;
}

apart void request(struct wqe *wqe)
{
	if (wqe->length > 4096) { /* merged_first: wqe->length (5000) > 4096 */
		wqe->status = 2;
		goto err;
	}
	work();
	if (wqe->opcode == 9) { /* merged_second: wqe->opcode (9) == 9 */
		wqe->status = 2;
		goto err;
	}
	if (find_key(wqe)) {
		wqe->status = 4;
		goto err;
	}
	if (wqe->length == 77) { /* after_cleanup: wqe->length (77) == 77 */
		if (wqe->user)
			work();
		wqe->status = 6;
		goto err;
	}
	work();
	return;
err:
	work();
	wqe->state = 4;
}
CASE(merged_first, request, .length = 5000)
CASE(merged_second, request, .opcode = 9)
CASE(callee, request, .key = 101)
CASE(after_cleanup, request, .length = 77, .user = &user)

apart void through_variable(struct wqe *wqe)
{
	int status = 0;

	if (wqe->length > 64) /* variable: wqe->length (65) > 64 */
		status = 1;
	else
		work();
	if (wqe->user)
		work();
	wqe->status = status;
}
CASE(variable, through_variable, .length = 65, .user = &user)

apart int judge(struct wqe *wqe)
{
	if (wqe->opcode > 20) /* result: wqe->opcode (21) > 20 */
		return 9;
	work();
	return 0;
}

apart void from_result(struct wqe *wqe) { wqe->status = judge(wqe); }
CASE(result, from_result, .opcode = 21)

apart void with_neighbour(struct wqe *wqe)
{
	if (wqe->key == 13) { /* neighbour: wqe->key (13) == 13 */
		wqe->status = 10;
		wqe->state = 4;
	}
	work();
}
CASE(neighbour, with_neighbour, .key = 13)

apart void as_argument(struct wqe *wqe)
{
	if (wqe->length > 8) { /* argument: wqe->length (9) > 8 */
		complete(wqe, 3);
		calls++;
	}
	work();
}
CASE(argument, as_argument, .length = 9)

apart void by_kind(struct wqe *wqe)
{
	if (wqe->length <= 8) { /* only_some_kinds: wqe->length (9) > 8 */
		complete(wqe, 0);
		calls--;
		return;
	}
	work();
	if (wqe->opcode < 5)
		complete(wqe, 3);
	work();
}
CASE(only_some_kinds, by_kind, .length = 9)

/* Neither of these has one answer. */
apart void pass_on(struct wqe *wqe) { complete(wqe, wqe->key); work(); }
CASE(copy, pass_on, .key = 7)

apart void fail_twice(struct wqe *wqe)
{
	wqe->length = 5000;
	request(wqe);
	wqe->length = 0;
	request(wqe);
}
CASE(twice, fail_twice, .opcode = 9)
