package lockbroker.spring;

import java.lang.reflect.Method;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.springframework.core.DefaultParameterNameDiscoverer;
import org.springframework.expression.BeanResolver;
import org.springframework.expression.Expression;
import org.springframework.expression.spel.standard.SpelExpressionParser;
import org.springframework.expression.spel.support.StandardEvaluationContext;
import org.springframework.util.ObjectUtils;

/** The expression that names a method's lock. */
final class LockName {
  private final Expression expression;
  private final Map<String, Integer> positions = new HashMap<>();
  /** Keeps what SpEL learns by reflection from one call to the next. */
  private final StandardEvaluationContext shared = new StandardEvaluationContext();
  private final BeanResolver beans;

  LockName(String source, Method method, BeanResolver beans) {
    this.beans = beans;
    expression = new SpelExpressionParser().parseExpression(source);
    String[] names = new DefaultParameterNameDiscoverer().getParameterNames(method);
    for (int index = 0; index < method.getParameterCount(); index++) {
      positions.put("p" + index, index);
      positions.put("a" + index, index);
    }
    for (int index = 0; names != null && index < names.length; index++) {
      positions.put(names[index], index);
    }
  }

  /** One name or more. */
  List<String> evaluate(Object[] arguments) {
    StandardEvaluationContext context = new StandardEvaluationContext() {
      /** SpEL would give null, and every call would take the lock "prefix:null". */
      @Override
      public Object lookupVariable(String name) {
        Integer position = positions.get(name);
        if (position == null) {
          throw refusal("uses #" + name + ", which is no parameter; if it should be one, compile"
              + " with -parameters or write #p0");
        }
        return arguments[position];
      }
    };
    shared.applyDelegatesTo(context);
    context.setBeanResolver(beans);
    Object value = expression.getValue(context);
    Collection<?> names = value instanceof Collection<?> many ? many : Collections.singleton(value);
    if (names.isEmpty()) {
      throw refusal("gave no name");
    }
    return names.stream().map(this::text).toList();
  }

  /** An object's default text differs from one process to the next, and would exclude nobody. */
  private String text(Object name) {
    String text = name == null ? "" : name.toString();
    if (text.isEmpty() || text.contains("@") && text.equals(defaultText(name))) {
      throw refusal("gave " + (text.isEmpty() ? "no name" : "an object with no toString()"));
    }
    return text;
  }

  private static String defaultText(Object value) {
    return value.getClass().getName() + "@" + ObjectUtils.getIdentityHexString(value);
  }

  private IllegalArgumentException refusal(String why) {
    return new IllegalArgumentException(
        "@WithLock(\"" + expression.getExpressionString() + "\") " + why);
  }
}
