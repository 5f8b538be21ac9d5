package program

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/dop251/goja"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
)

// builtIn is a method that is written in Go.
type builtIn = func(goja.FunctionCall) goja.Value

// mendBuiltIns wraps the methods in which goja silently gives another answer than Node.
func mendBuiltIns(vm *goja.Runtime) error {
	var errs []error
	mend := func(class string, wrap func(*goja.Runtime, builtIn) builtIn, methods ...string) {
		prototype := vm.Get(class).ToObject(vm).Get("prototype").ToObject(vm)
		for _, name := range methods {
			errs = append(errs, prototype.Set(name, wrap(vm, prototype.Get(name).Export().(builtIn))))
		}
	}
	mend("Array", keepingTies, "sort", "toSorted")
	mend("Map", withPlainKey, "get", "set", "has", "delete")
	mend("Set", withPlainKey, "add", "has", "delete")
	mend("String", withCollation, "localeCompare")
	mend("Date", refusingFormats, "toLocaleString", "toLocaleDateString", "toLocaleTimeString")
	mend("Number", refusingFormats, "toLocaleString")
	mend("BigInt", refusingFormats, "toLocaleString")
	return errors.Join(errs...)
}

// keepingTies has a comparison's -0, as from -(a - b), mean "equal". goja takes it for "less".
func keepingTies(vm *goja.Runtime, sort builtIn) builtIn {
	return func(call goja.FunctionCall) goja.Value {
		if compare, ok := goja.AssertFunction(call.Argument(0)); ok {
			call.Arguments = []goja.Value{vm.ToValue(func(pair goja.FunctionCall) goja.Value {
				order, err := compare(goja.Undefined(), pair.Arguments...)
				if err != nil {
					panic(err) // goja's way to throw from Go
				}
				if order.ToFloat() == 0 {
					return vm.ToValue(0)
				}
				return order
			})}
		}
		return sort(call)
	}
}

// withPlainKey gives equal numbers one form. goja hashes the 2 that ++ makes of "1" unlike any other 2.
func withPlainKey(vm *goja.Runtime, method builtIn) builtIn {
	return func(call goja.FunctionCall) goja.Value {
		if key := call.Argument(0); goja.IsNumber(key) {
			call.Arguments[0] = vm.ToValue(key.ToFloat())
		}
		return method(call)
	}
}

// withCollation heeds the locale and the options numeric and sensitivity, and refuses other options.
func withCollation(vm *goja.Runtime, compare builtIn) builtIn {
	sensitivities := map[string][]collate.Option{"base": {collate.IgnoreCase, collate.IgnoreDiacritics}, "accent": {collate.IgnoreCase}, "variant": nil}
	type choice struct{ locale, sensitivity string }
	collators := map[choice]*collate.Collator{}
	return func(call goja.FunctionCall) goja.Value {
		if len(call.Arguments) < 2 {
			return compare(call)
		}
		left, right, chosen := call.This.String(), call.Argument(0).String(), choice{locale: call.Argument(1).String()}
		options, _ := call.Argument(2).Export().(map[string]any)
		for name, value := range options {
			_, known := sensitivities[fmt.Sprint(value)]
			switch {
			case name == "sensitivity" && known:
				chosen.sensitivity = fmt.Sprint(value)
			case name == "numeric" && value == true:
				left, right = numbersInOrder(left), numbersInOrder(right)
			case value != nil && value != false:
				panic(needsIntl(vm, fmt.Sprintf("the option %s: %v", name, value)))
			}
		}
		if collators[chosen] == nil {
			collators[chosen] = collate.New(language.Make(chosen.locale), sensitivities[chosen.sensitivity]...)
		}
		return vm.ToValue(collators[chosen].CompareString(left, right))
	}
}

var digitRun = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\d+`) })

// numbersInOrder leads each number with its length, so that it sorts by value. collate.Numeric misplaces zero.
func numbersInOrder(text string) string {
	return digitRun().ReplaceAllStringFunc(text, func(digits string) string {
		digits = strings.TrimLeft(digits, "0")
		return fmt.Sprintf("%09d%s", len(digits), digits)
	})
}

// refusingFormats throws for any format but goja's only one, where goja would ignore the request.
func refusingFormats(vm *goja.Runtime, format builtIn) builtIn {
	return func(call goja.FunctionCall) goja.Value {
		locale := call.Argument(0)
		if !goja.IsUndefined(locale) && locale.String() != "en-US" || !goja.IsUndefined(call.Argument(1)) {
			panic(needsIntl(vm, "formatting with a locale or options"))
		}
		return format(goja.FunctionCall{This: call.This}) // a number would take the locale for a radix
	}
}

func needsIntl(vm *goja.Runtime, what string) *goja.Object {
	return vm.NewTypeError("%s needs Intl, which only backend node has", what)
}
